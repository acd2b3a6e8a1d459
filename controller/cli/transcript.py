"""`orca-ctl transcript`."""

import sys
import textwrap
from collections.abc import Iterator

import click

from controller.cli import output, pager
from controller.cli.common import Cli, command
from controller.client.review import ReviewClient
from node_agent.protocol.review import Transcript, TranscriptEntry
from node_agent.system.store.text import printable

_BOLD, _DIM, _RED, _CYAN = "1", "2", "1;31", "36"
_HEADING_STYLES = {"user": _BOLD, "agent": _BOLD, "error": _RED, "notice": _DIM}
_RESULT_LINES = 8


@command(examples=["orca-ctl transcript fix", "orca-ctl transcript fix --last > answer.md"])
@click.argument("session")
@click.option("--last", is_flag=True, help="Show only the agent's final message, whole.")
def transcript(cli: Cli, session: str, last: bool) -> None:
    """Show a worker's conversation, from its agent's own record.

    Messages are whole, and tools' calls and results are shortened. It covers every resume.
    """
    node = cli.open(ReviewClient, session)
    first = node.transcript(session, last=last)
    if cli.json:
        _print_as_one_object(first.session, _pages(node, session, first))
    elif last:
        (final,) = first.entries
        pager.page([f"{printable(final.text).rstrip()}\n"], "log")
        if final.kind == "error":
            output.note("warning: that is the error on which its last turn ended")
    else:
        is_styled = output.uses_colour(sys.stdout)
        pages = _pages(node, session, first)
        pager.page(("".join(_render(e, is_styled) for e in p.entries) for p in pages), "log")


def _pages(node: ReviewClient, session: str, page: Transcript) -> Iterator[Transcript]:
    yield page
    while page.next_cursor:
        page = node.transcript(session, cursor=page.next_cursor)
        yield page


def _print_as_one_object(session: str, pages: Iterator[Transcript]) -> None:
    """Print all the pages as one, without holding more than one in memory."""
    from msgspec.json import encode

    output.raw(b'{"session":%s,"entries":[' % encode(session))
    separator = b""
    for page in pages:
        if page.entries:
            output.raw(separator + encode(page.entries)[1:-1])
            separator = b","
    output.raw(b'],"next_cursor":null}\n')


def _render(entry: TranscriptEntry, is_styled: bool) -> str:
    def styled(words: str, style: str) -> str:
        shown = printable(words)
        lines = (f"\x1b[{style}m{line}{pager.RESET}" for line in shown.split("\n"))
        return "\n".join(lines) if is_styled else shown

    # Everything that the agent or a tool wrote is indented, so none of it can pass for a heading.
    if entry.kind == "tool_call":
        return styled(f"  > {entry.tool}: {entry.text}".replace("\n", "\n    "), _CYAN) + "\n"
    if entry.kind == "tool_result":
        lines = entry.text.strip().split("\n")
        if len(lines) > _RESULT_LINES + 1:
            lines[_RESULT_LINES:] = ["…"]
        return styled("\n".join(f"    | {line}" for line in lines), _DIM) + "\n"
    heading = styled(f"{entry.kind}  {_local_time(entry.at)}".strip(), _HEADING_STYLES[entry.kind])
    return f"\n{heading}\n{textwrap.indent(printable(entry.text).rstrip(), '  ')}\n\n"


def _local_time(timestamp: str | None) -> str:
    from datetime import datetime

    try:
        # Python 3.10 does not read the Z.
        at = datetime.fromisoformat((timestamp or "").replace("Z", "+00:00"))
    except ValueError:
        return ""
    return f"{at.astimezone():%Y-%m-%d %H:%M:%S}"
