"""Running a command while the caller waits."""

from node_agent.jobs import oneoff
from node_agent.protocol.jobs import Ran, Run, check_command
from node_agent.system.context import Context


def run(request: Run, context: Context) -> Ran:
    check_command(request.command)
    return oneoff.run(
        request.command,
        context.path(request.workdir),
        context,
        timeout=request.timeout_seconds,
        max_output_chars=request.max_output_chars,
        stream=request.stream,
    )
