"""Tools for nodes, commands and jobs."""

from typing import Annotated, Any

from msgspec import Meta

from controller import config
from controller.client.node import Node
from controller.fleet.fleet import Fleet
from controller.fleet.locate import not_found
from controller.mcp import compact, hosts, next_steps, several
from controller.mcp.scores import compared
from controller.mcp.tool import COMMAND_FAILED, Effect, tool, with_failure
from node_agent.protocol.errors import TIMED_OUT, UNREACHABLE, Code, Exit
from node_agent.protocol.jobs import LaunchOptions, Stop
from node_agent.protocol.logs import Tail
from node_agent.protocol.run import Command, Run
from node_agent.protocol.sessions import as_list, only_name
from node_agent.protocol.status import Status
from node_agent.protocol.wait import WaitResult

NEEDS_ATTENTION = Code(
    "NEEDS_ATTENTION", Exit.NEEDS_ATTENTION, "MCP only: awaited work failed, stopped or needs you."
)

_DEFAULT_TAIL_LINES = 10
_COMMAND = "A bash command line, or a list as an argv."


@tool(Effect.LOOKS)
def orca_nodes() -> object:
    """List the machines that other tools accept as host. It contacts none of them.

    Any can run commands and jobs. Only one that takes_workers accepts orca_spawn.
    """
    configured = config.nodes()
    return {
        "nodes": [
            {"host": name, "takes_workers": name in configured and configured[name].enabled}
            for name in hosts.offered_hosts()
        ]
    }


@tool(
    Effect.LOOKS,
    Status,
    without=["finished_limit"],
    host="Only this node. Default: all.",
    session="Only this job or worker, with nothing cut.",
    job_limit="The most jobs for each node.",
    log_tail_lines="Give this many whole lines of each log.",
    detail="full adds paths, times, GPU holders and each worker's git state.",
    metric="Sort the sessions, or a sweep's points, by the last number logged under this name.",
    include_gpus="Ask nvidia-smi.",
    workdir="The directory whose free disk is shown.",
    dismiss="Mark the failure of session, or of sessions, as seen.",
)
def orca_status(
    fleet: Fleet,
    log_tail_lines: Annotated[int, Meta(ge=0, le=200)] | None = None,
    job_limit: Annotated[int, Meta(ge=1, le=100)] = 20,
    metric: str | None = None,
    **arguments: Any,
) -> object:
    """Show the nodes' load and GPUs, and their jobs and workers: the live ones, then the latest.

    needs_you says why one needs you. The overview cuts messages and log tails to stay small.
    """
    fleet.adopt_ledger()
    words = [*as_list(arguments.pop("session")), *arguments.pop("sessions")]
    if metric:
        return compared(fleet.metric(words, metric), job_limit)
    lines = _DEFAULT_TAIL_LINES if log_tail_lines is None else log_tail_lines
    found = fleet.status(
        words, job_limit=job_limit, finished_limit=job_limit, log_tail_lines=lines, **arguments
    )
    is_overview = only_name(words) is None
    if arguments["detail"] == "full":
        reply = found.as_reply()
    else:
        reply = compact.status(found, is_overview, whole_tails=log_tail_lines is not None)
    # As in release 0.1, one name that no job has gives an empty list.
    unmatched = found.unmatched if is_overview else []
    error = found.error or next((not_found(word, found) for word in unmatched), None)
    return with_failure(reply, error) if error else reply


@tool(
    Effect.DESTROYS,
    Run,
    without=["stream"],
    command=_COMMAND,
    workdir="The directory in which it runs.",
    timeout_seconds="End it after this long.",
    max_output_chars="The most to return of stdout, and of stderr.",
)
def orca_run(
    node: Node, timeout_seconds: Annotated[float, Meta(gt=0, le=3600)] = 60, **arguments: Any
) -> object:
    """Run a command on a node, and wait for it.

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


@tool(
    Effect.DESTROYS,
    LaunchOptions,
    host="The node, or auto for the one with most free GPUs. Default: the only one.",
    session="A new name for the job.",
    command=_COMMAND,
)
def orca_launch(
    fleet: Fleet, session: str, command: Command, host: str | None = None, **arguments: Any
) -> object:
    """Start a long job that outlives this call, under the name session.

    gpus claims that many free GPUs and sets CUDA_VISIBLE_DEVICES; 0 hides them all. Follow the job
    with orca_wait, orca_status and orca_logs. With enqueue, after, after_any, each, retries or
    priority, the node's queue starts it, whether or not you are still connected.
    """
    node = host or hosts.only_host(fleet)
    launched = fleet.launch(session, command, node=node, watch_seconds=1, **arguments).reply
    reply = {**compact.without_blanks(launched.job), "repeated": launched.repeated}
    if launched.job.state == "failed" and launched.job.exit_code is not None:
        message = f"it exited {launched.job.exit_code} at once"
        return with_failure(reply, COMMAND_FAILED(message, "See log_tail."))
    return reply | {"next": next_steps.wait_for([session], launched.job.node)}


@tool(Effect.DESTROYS, env="The job's variables, which are not stored.")
def orca_retry(
    fleet: Fleet,
    session: str | None = None,
    sessions: list[str] | None = None,
    env: dict[str, str] | None = None,
) -> object:
    """Queue an ended job again, or a sweep's failed and stopped points. Earlier logs are kept.

    If the job had env, give those values again.
    """
    words = several.named(session, sessions)
    if (name := only_name(words)) is None:
        return several.reply(fleet.retry(words, env=env))
    with several.node_of(fleet, name) as node:
        retried = node.retry(name, env=env)
    return {**compact.without_blanks(retried.job), "queued": retried.queued}


@tool(
    Effect.LOOKS,
    Node.wait,
    without=["sessions"],
    any_one="Return as soon as one finishes or needs you.",
    until="With idle, a turn that ends without a report is no error.",
    timeout_seconds="Stop waiting after this long. The work goes on.",
)
def orca_wait(
    fleet: Fleet,
    sessions: list[str] | None = None,
    timeout_seconds: Annotated[float, Meta(ge=0, le=86400)] = 600,
    **arguments: Any,
) -> object:
    """Wait until all of sessions, on any nodes, are done, have failed or need you.

    A worker's question comes back with its question_id: give your answer to orca_answer. With
    any_one and no sessions, it returns the next such thing anywhere that it has not shown yet.
    """
    result = fleet.wait(sessions or [], timeout_seconds=timeout_seconds, **arguments)
    reply = {"timed_out": result.timed_out, "jobs": [compact.waited(one) for one in result.jobs]}
    # A model takes a tool error for a call that went wrong, and a question is not that.
    others = [one for one in result.jobs if not compact.is_asking(one)]
    if WaitResult(result.timed_out, others).exit_code() == Exit.OK:
        left_out = "; ".join(result.failed_nodes.values())
        return with_failure(reply, UNREACHABLE(left_out, "Try again.")) if left_out else reply
    outcomes = ", ".join(f"{one.session}: {one.outcome}" for one in result.jobs) or "nothing new"
    if result.timed_out:
        return with_failure(reply, TIMED_OUT(outcomes, "The work goes on. Call orca_wait again."))
    hint = "See each job's needs_you and next."
    return with_failure(reply, NEEDS_ATTENTION(outcomes, hint))


@tool(Effect.DESTROYS, Stop, grace_seconds="How long it may take to end before SIGKILL.")
def orca_stop(
    fleet: Fleet, session: str | None = None, sessions: list[str] | None = None, **arguments: Any
) -> object:
    """End a job or worker and all its processes: signal, then SIGKILL after grace_seconds.

    A worker's worktree stays.
    """
    words = several.named(session, sessions)
    if (name := only_name(words)) is None:
        return several.reply(fleet.stop(words, **arguments))
    with several.node_of(fleet, name) as node:
        stopped = node.stop(name, **arguments)
    failure = stopped.failure()
    return with_failure(stopped, failure) if failure else stopped


@tool(
    Effect.LOOKS,
    Tail,
    lines="How many lines, or errors, to show.",
    errors="Only warnings and errors.",
    screen="What its terminal shows now.",
)
def orca_logs(node: Node, errors: bool = False, screen: bool = False, **tail: Any) -> object:
    """Show a job's last lines; or only its warnings and errors; or what its screen shows now."""
    if screen:
        return node.screen(tail["session"])
    return node.log_errors(tail["session"], limit=tail["lines"]) if errors else node.logs(**tail)
