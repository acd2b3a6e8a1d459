"""read, ls and grep. The last two import their own code, so that `read` starts fast."""

from node_agent.files.read import read_page
from node_agent.protocol.files import Grep, GrepResult, Listing, Ls, Read, ReadResult
from node_agent.system.context import Context


def read(request: Read, context: Context) -> ReadResult:
    return read_page(_path(request, context), request)


def ls(request: Ls, context: Context) -> Listing:
    from node_agent.files.listing import list_tree

    return list_tree(_path(request, context), request)


def grep(request: Grep, context: Context) -> GrepResult:
    from node_agent.files.grep import search_with_timeout

    return search_with_timeout(_path(request, context), request, context.peer)


def _path(request: Read | Ls | Grep, context: Context) -> str:
    if request.in_session is None:
        return context.path(request.path)
    from node_agent.handlers import workplaces

    return workplaces.path_in(workplaces.of(request.in_session, context), request.path, context)
