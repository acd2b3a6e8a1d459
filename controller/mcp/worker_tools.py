"""Tools for coding agents at work on a node."""

from typing import Any

import msgspec

from controller.client.node import Node
from controller.fleet.fleet import Fleet
from controller.mcp import compact, next_steps, several
from controller.mcp.tool import COMMAND_FAILED, Effect, tool, with_failure
from node_agent.protocol.agents import Send
from node_agent.protocol.errors import USAGE, OrcaError
from node_agent.protocol.landing import LandOptions
from node_agent.protocol.options import chosen
from node_agent.protocol.sessions import only_name
from node_agent.protocol.spawn_options import SpawnOptions


@tool(
    Effect.ADDS,
    SpawnOptions,
    host="The node, or auto for the one with most room. Default: the configured one.",
    session="A new name for the worker.",
)
def orca_spawn(fleet: Fleet, session: str, host: str | None = None, **arguments: Any) -> object:
    """Put a coding agent to work on prompt, in its own git worktree and branch on the node.

    backend is claude-code, codex, opencode, gemini, or custom with a command. The repository is
    local_project, by default this server's. The worker starts from its pushed base branch, unless
    start_from or dirty is set. Set trust_worktree unless the config does, or the agent stops at a
    trust dialog. Then use orca_wait.
    """
    spawned = fleet.spawn(session, node=host, **arguments).reply
    if spawned.queued:
        names = [f"{session}-*" if spawned.queued.sweep else session]
        return compact.without_blanks(spawned.queued) | {
            "repeated": spawned.repeated,
            "warnings": spawned.warnings,
            "next": next_steps.wait_for(names, spawned.node),
        }
    return compact.without_blanks(spawned) | {
        "agent": compact.without_blanks(spawned.agent),
        "next": next_steps.for_agent(spawned.agent, spawned.node, spawned.session),
    }


@tool(
    Effect.DESTROYS,
    Send,
    without=["operation_id", "confirm_seconds", "limits", "max_workers"],
    text="The message.",
    keys="Keys to press, in place of text.",
)
def orca_send(node: Node, session: str, **message: Any) -> object:
    """Give a live worker text as its next message, or press keys. For a question, use orca_answer.

    A key is a character, or a name such as Enter, Down or Escape. Text is never typed into a
    dialog, nor twice. After keys, question is the one that was open (null if none was).
    """
    if message["keys"] and message["text"]:
        raise USAGE("give text or keys, not both")
    if message["keys"]:
        sent = node.send_keys(session, message["keys"])
    else:
        sent = node.send(session, message["text"])
    step = next_steps.for_agent(sent.agent, node.name, session)
    return {**msgspec.to_builtins(sent), "next": step}


@tool(
    Effect.ADDS,
    Node.collect,
    verify="Also run its verify commands, on the node.",
    timeout_seconds="The limit for each verify command.",
)
def orca_collect(
    fleet: Fleet, session: str | None = None, sessions: list[str] | None = None, **arguments: Any
) -> object:
    """Fetch a worker's branch into the repository here, and list its commits. Nothing is merged.

    With verify, also run on the node the verify_cmds that it was spawned with.
    """
    words = several.named(session, sessions)
    if (name := only_name(words)) is None:
        return several.reply(fleet.collect(words, **arguments))
    with several.node_of(fleet, name) as node:
        collected = node.collect(name, **arguments)
    if collected.verified is False:
        failure = COMMAND_FAILED("the work was fetched, but not verified", "See verification.")
        return with_failure(collected, failure)
    return collected


@tool(Effect.DESTROYS, LandOptions)
def orca_land(fleet: Fleet, sessions: list[str], **options: Any) -> object:
    """Merge finished workers into the current branch here, oldest first, and clean them up.

    The branch moves only if the verify commands pass on the merged commit. A worker that conflicts
    or fails is kept: pass fix to send that to its agent, then orca_wait and land it again.
    """
    done = fleet.land(sessions, **options)
    given = chosen(LandOptions(**options))
    steps = [next_steps.for_landing(worker, given) for worker in done.workers]
    reply = {"workers": list(map(compact.landing, done.workers, steps))}
    for worker in done.workers:
        if problem := worker.problem:
            message = f"{worker.session}: {problem.message}"
            hint = "Each worker has its problem, or its next step." if any(steps) else problem.hint
            return with_failure(reply, OrcaError(problem.code, done.exit_code, message, hint))
    return reply


@tool(
    Effect.DESTROYS,
    Node.cleanup,
    dry_run="Only say what would be done.",
    force_with_reason="Remove it though it has not finished, for this reason.",
    discard_ignored="Delete its git-ignored files now, not after 14 days.",
)
def orca_cleanup(
    fleet: Fleet, session: str | None = None, sessions: list[str] | None = None, **arguments: Any
) -> object:
    """Remove a finished worker and its worktree, after fetching whatever exists only there.

    A worker that has not finished is refused, unless force_with_reason says why it must go.
    """
    words = several.named(session, sessions)
    if (name := only_name(words)) is None:
        return several.reply(fleet.cleanup(words, **arguments))
    with several.node_of(fleet, name) as node:
        return node.cleanup(name, **arguments)
