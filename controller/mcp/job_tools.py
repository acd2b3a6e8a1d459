"""Tools for nodes, commands and jobs."""

from typing import Annotated, Any

from msgspec import Meta

from controller import config
from controller.client.node import Node
from controller.fleet import survey
from controller.mcp import compact
from controller.mcp.pool import offered_hosts
from controller.mcp.tool import COMMAND_FAILED, Effect, tool, with_failure
from controller.state import ledger
from node_agent.protocol.errors import TIMED_OUT, Code, Exit
from node_agent.protocol.jobs import Command, LaunchOptions, Run, Stop
from node_agent.protocol.logs import Tail
from node_agent.protocol.status import Status

NEEDS_ATTENTION = Code(
    "NEEDS_ATTENTION", Exit.NEEDS_ATTENTION, "MCP only: awaited work failed, stopped or needs you."
)

_DEFAULT_TAIL_LINES = 10


@tool(Effect.LOOKS)
def orca_nodes() -> object:
    """List the machines that other tools accept as host. It contacts none of them.

    Any can run commands and jobs. Only one that takes_workers accepts orca_spawn.
    """
    configured = config.nodes()
    return {
        "nodes": [
            {"host": name, "takes_workers": name in configured and configured[name].enabled}
            for name in offered_hosts()
        ]
    }


@tool(Effect.LOOKS, Status, without=["finished_limit"])
def orca_status(
    node: Node,
    log_tail_lines: Annotated[int, Meta(ge=0, le=200)] | None = None,
    job_limit: Annotated[int, Meta(ge=1, le=100)] = 20,
    **arguments: Any,
) -> object:
    """Show a node's load and GPUs, and its jobs and workers: the live ones, then the latest.

    Each has up to 10 lines of log_tail. A compact overview cuts them to stay small; name a
    session, or give log_tail_lines, to have them whole. Full detail adds paths, times, GPU holders
    and each worker's git state. needs_you says why a job needs you. With session, dismiss marks
    its failure as seen. The free disk is that of workdir.
    """
    ledger.enrol_current()
    lines = _DEFAULT_TAIL_LINES if log_tail_lines is None else log_tail_lines
    view = survey.look(
        node, job_limit=job_limit, finished_limit=job_limit, log_tail_lines=lines, **arguments
    )
    if arguments["detail"] == "full":
        return survey.FleetStatus([view]).as_reply()
    is_overview = arguments["session"] is None
    return compact.status(view, is_overview, cut_tails=is_overview and log_tail_lines is None)


@tool(Effect.DESTROYS, Run, without=["stream"])
def orca_run(
    node: Node, timeout_seconds: Annotated[float, Meta(gt=0, le=3600)] = 60, **arguments: Any
) -> object:
    """Run a bash command line, or a list as an argv, and wait for it.

    It and all that it started end when the call does, so use orca_launch for long work. Long
    output keeps its head and tail.
    """
    ran = node.run(timeout_seconds=timeout_seconds, **arguments)
    if ran.timed_out:
        hint = "Raise timeout_seconds, or use orca_launch."
        return with_failure(ran, TIMED_OUT(f"it was ended after {timeout_seconds:g} s", hint))
    if ran.exit_code:
        return with_failure(ran, COMMAND_FAILED(f"it exited {ran.exit_code}", "See its stderr."))
    return ran


@tool(Effect.DESTROYS, LaunchOptions)
def orca_launch(node: Node, session: str, command: Command, **arguments: Any) -> object:
    """Start a long job that outlives this call, under the name session.

    gpus claims that many free GPUs and sets CUDA_VISIBLE_DEVICES; 0 hides them all. Follow the job
    with orca_wait, orca_status and orca_logs. With enqueue, after, after_any, each, retries or
    priority, the node's queue starts it, whether or not you are still connected.
    """
    launched = node.launch(session, command, watch_seconds=1, **arguments)
    reply = {**compact.without_blanks(launched.job), "repeated": launched.repeated}
    if launched.job.state == "failed" and launched.job.exit_code is not None:
        message = f"it exited {launched.job.exit_code} at once"
        return with_failure(reply, COMMAND_FAILED(message, "See log_tail."))
    return reply


@tool(Effect.DESTROYS)
def orca_retry(node: Node, session: str, env: dict[str, str] | None = None) -> object:
    """Queue an ended job again, or a sweep's failed and stopped points. Earlier logs are kept.

    If the job had env, give those values again.
    """
    retried = node.retry(session, env=env)
    return {**compact.without_blanks(retried.job), "queued": retried.queued}


@tool(Effect.LOOKS, Node.wait, without=["sessions"])
def orca_wait(
    node: Node,
    sessions: list[str],
    timeout_seconds: Annotated[float, Meta(ge=0, le=86400)] = 600,
    **arguments: Any,
) -> object:
    """Wait until every one of sessions, or any_one, is done, has failed or needs you.

    until "idle" also returns when an agent ends its turn without a report. A timeout stops nothing.
    """
    result = node.wait(sessions, timeout_seconds=timeout_seconds, **arguments)
    reply = {"timed_out": result.timed_out, "jobs": [compact.waited(one) for one in result.jobs]}
    if result.exit_code() == Exit.OK:
        return reply
    outcomes = ", ".join(f"{one.session}: {one.outcome}" for one in result.jobs)
    if result.timed_out:
        return with_failure(reply, TIMED_OUT(outcomes, "The work goes on. Call orca_wait again."))
    hint = "See each job's needs_you and latest_line, then use orca_logs or orca_send."
    return with_failure(reply, NEEDS_ATTENTION(outcomes, hint))


@tool(Effect.DESTROYS, Stop)
def orca_stop(node: Node, **arguments: Any) -> object:
    """End a job or worker and all its processes: signal, then SIGKILL after grace_seconds.

    A worker's worktree stays.
    """
    stopped = node.stop(**arguments)
    failure = stopped.failure()
    return with_failure(stopped, failure) if failure else stopped


@tool(Effect.LOOKS, Tail)
def orca_logs(node: Node, errors: bool = False, screen: bool = False, **tail: Any) -> object:
    """Show a job's last lines; or only its warnings and errors; or what its screen shows now."""
    if screen:
        return node.screen(tail["session"])
    return node.log_errors(tail["session"], limit=tail["lines"]) if errors else node.logs(**tail)
