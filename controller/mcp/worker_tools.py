"""Tools for coding agents at work on a node."""

from typing import Any

from controller.client.node import Node
from controller.mcp import compact
from controller.mcp.tool import COMMAND_FAILED, Effect, tool, with_failure
from node_agent.protocol.agents import Send
from node_agent.protocol.errors import USAGE, OrcaError
from node_agent.protocol.landing import LandOptions
from node_agent.protocol.spawn_options import SpawnOptions


@tool(Effect.ADDS, SpawnOptions)
def orca_spawn(node: Node, session: str, **arguments: Any) -> object:
    """Put a coding agent to work on prompt, in its own git worktree and branch on the node.

    backend is claude-code, codex, or custom with a command. The repository is local_project, by
    default this server's. The worker starts from its pushed base branch, unless start_from or dirty
    is set. Set trust_worktree unless the config does, or the agent stops at a trust dialog. Then
    use orca_wait.
    """
    spawned = node.spawn(session, **arguments)
    return compact.without_blanks(spawned) | {"agent": compact.without_blanks(spawned.agent)}


@tool(Effect.DESTROYS, Send, without=["operation_id", "confirm_seconds", "limits", "max_workers"])
def orca_send(node: Node, session: str, **message: Any) -> object:
    """Give a live worker text as its next message; or answer its dialog by pressing keys.

    A key is a character, or a name such as Enter, Down or Escape. Text is never typed into a
    dialog, nor twice. After keys, question is the one that was open (null if none was).
    """
    if message["keys"] and message["text"]:
        raise USAGE("give text or keys, not both")
    if message["keys"]:
        return node.send_keys(session, message["keys"])
    return node.send(session, message["text"])


@tool(Effect.ADDS, Node.collect)
def orca_collect(node: Node, **arguments: Any) -> object:
    """Fetch a worker's branch into the repository here, and list its commits. Nothing is merged.

    With verify, also run on the node the verify_cmds that it was spawned with.
    """
    collected = node.collect(**arguments)
    if collected.verified is False:
        failure = COMMAND_FAILED("the work was fetched, but not verified", "See verification.")
        return with_failure(collected, failure)
    return collected


@tool(Effect.DESTROYS, LandOptions)
def orca_land(node: Node, sessions: list[str], **options: Any) -> object:
    """Merge finished workers into the current branch here, oldest first, and clean them up.

    The branch moves only if the verify commands pass on the merged commit. A worker that conflicts
    or fails is kept: pass fix to send that to its agent, then orca_wait and land it again.
    """
    done = node.land(sessions, **options)
    reply = {"workers": [compact.landing(worker) for worker in done.workers]}
    for worker in done.workers:
        if problem := worker.problem:
            message = f"{worker.session}: {problem.message}"
            hint = "Each worker's state is in workers. After fix_sent, use orca_wait."
            return with_failure(reply, OrcaError(problem.code, done.exit_code, message, hint))
    return reply


@tool(Effect.DESTROYS, Node.cleanup)
def orca_cleanup(node: Node, **arguments: Any) -> object:
    """Remove a finished worker and its worktree, after fetching whatever exists only there.

    A worker that has not finished is refused, unless force_with_reason says why it must go.
    """
    return node.cleanup(**arguments)
