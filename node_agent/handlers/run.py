"""Running a command while the caller waits."""

from node_agent.jobs import oneoff
from node_agent.protocol.run import Ran, Run, check_command
from node_agent.system.context import Context


def run(request: Run, context: Context) -> Ran:
    check_command(request.command)
    command, workdir, variables = request.command, context.path(request.workdir), None
    if request.in_session is not None:
        from node_agent.handlers import workplaces
        from node_agent.jobs import ports

        place = workplaces.of(request.in_session, context)
        workdir = workplaces.path_in(place, request.workdir, context)
        variables = {ports.VARIABLE: str(place.port)} if place.port else None
        if worktree := workplaces.sandboxed_tree(place):
            command = worktree.command(command, workdir)
    return oneoff.run(
        command,
        workdir,
        context,
        timeout=request.timeout_seconds,
        max_output_chars=request.max_output_chars,
        stream=request.stream,
        variables=variables,
    )
