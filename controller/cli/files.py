"""read, ls and grep."""

import os
from typing import Any

import click

from controller.cli import output
from controller.cli.common import Cli, command, in_session_option
from controller.client.files import FileClient
from node_agent.protocol.errors import USAGE
from node_agent.protocol.files import (
    DEFAULT_READ_BYTES,
    MAX_READ_BYTES,
    GrepResult,
    ListEntry,
    Listing,
    Match,
    ReadResult,
)

_glob = click.option("--glob", "-g", metavar="GLOB", help="Only names that match, like '*.py'.")
_hidden = click.option(
    "--include-hidden", "-a", is_flag=True, help="Also names that start with a dot."
)
_cursor = click.option(
    "--cursor", metavar="CURSOR", help="Continue from where an earlier reply was cut."
)


@command(
    examples=[
        "orca-ctl read -n gpu1 proj/train.py",
        "orca-ctl read -n gpu1 proj/train.py --start-line 100 --end-line 140",
        "orca-ctl read -n gpu1 runs/metrics.csv --all | wc -l",
    ]
)
@click.argument("path")
@click.option("--start-line", type=click.IntRange(1), metavar="N", help="The first line to print.")
@click.option("--end-line", type=click.IntRange(0), metavar="N", help="The last line to print.")
@click.option(
    "--offset-bytes", type=click.IntRange(0, 1 << 62), metavar="N", help="The byte to start at."
)
@click.option(
    "--max-bytes",
    type=click.IntRange(1, MAX_READ_BYTES),
    default=DEFAULT_READ_BYTES,
    metavar="N",
    show_default=True,
    help="The most bytes to print at once.",
)
@click.option("--all", "to_the_end", is_flag=True, help="Print the whole file, not one page.")
@in_session_option
def read(cli: Cli, path: str, to_the_end: bool, **page_wanted: Any) -> None:
    """Print a text file's bytes as they are, a page at a time."""
    if to_the_end and (cli.json or page_wanted["end_line"]):
        raise USAGE("--all cannot be combined with --json or --end-line")
    node = cli.open(FileClient, page_wanted["in_session"])
    page = node.read(path, **page_wanted)
    if cli.json:
        output.json(page)
        return
    output.raw(_bytes_of(page))
    while to_the_end and page.truncated:
        page = node.read(page.path, offset_bytes=page.next_offset_bytes, max_bytes=MAX_READ_BYTES)
        output.raw(_bytes_of(page))
    if page.truncated:
        or_all = "" if page_wanted["end_line"] else ", or use --all"
        output.note(
            f"\ncut at byte {page.next_offset_bytes:,} of {page.size_bytes:,}: "
            f"go on with --offset-bytes {page.next_offset_bytes}{or_all}"
        )


def _bytes_of(page: ReadResult) -> bytes:
    return page.exact_bytes or page.content.encode()


@command(examples=["orca-ctl ls -n gpu1 runs", "orca-ctl ls -n gpu1 runs --depth 3 -g '*.pt'"])
@click.argument("path", default="~")
@click.option("--depth", type=click.IntRange(1, 5), default=1, help="How many levels to list.")
@click.option("--max-entries", type=click.IntRange(1, 5000), default=300, show_default=True)
@_glob
@_hidden
@_cursor
@in_session_option
def ls(cli: Cli, path: str, **options: Any) -> None:
    """List a directory, in name order. Times are UTC."""
    listing = cli.open(FileClient, options["in_session"]).ls(path, **options)
    width = max((len(f"{entry.size_bytes:,}") for entry in listing.entries), default=0)
    cli.show(listing, "\n".join(_entry_line(entry, width) for entry in listing.entries))
    _say_what_is_missing(cli, listing)


def _entry_line(entry: ListEntry, width: int) -> str:
    name = entry.path + ("/" if entry.type == "directory" else "")
    if entry.target is not None:
        name += f" -> {entry.target}"
    modified = entry.modified_at[:16].replace("T", " ")
    return f"{entry.mode}  {entry.size_bytes:>{width},}  {modified}  {_one_line(name)}"


@command(
    examples=[
        "orca-ctl grep -n gpu1 'def train' proj -g '*.py' -C 2",
        "orca-ctl grep --in fix TODO",
        "orca-ctl grep -n gpu1 -F -- '--lr' runs/sweep.log.gz",
    ]
)
@click.argument("pattern")
@click.argument("path", required=False)
@click.option("--fixed-string", "-F", is_flag=True, help="PATTERN is plain text.")
@click.option("--ignore-case", "-i", is_flag=True, help="Match upper and lower case alike.")
@click.option(
    "--context-lines",
    "-C",
    type=click.IntRange(0, 10),
    default=0,
    help="Lines to show around each match.",
)
@click.option("--max-matches", "-m", type=click.IntRange(1, 2000), default=100, show_default=True)
@click.option(
    "--timeout",
    "timeout_seconds",
    type=click.FloatRange(0, 300, min_open=True),
    default=30,
    metavar="SECONDS",
    show_default=True,
)
@_glob
@_hidden
@_cursor
@in_session_option
def grep(cli: Cli, pattern: str, path: str | None, **options: Any) -> int:
    """Search a file or a tree for a Python regular expression.

    Version control and dependency directories are skipped, and .gz files are read. Finding
    nothing is not a failure. Running out of time exits 124, after printing what was found.
    """
    if path is None and options["in_session"] is None:
        raise USAGE("Missing argument 'PATH'.", "Name a file or a directory, or use --in SESSION.")
    node = cli.open(FileClient, options["in_session"])
    path = "." if path is None else path
    result = node.grep(pattern, path, **options)
    if options["in_session"] and not cli.json and not path.startswith(("/", "~")):
        for match in result.matches:  # As `read --in` takes them, without the worktree's long path.
            match.path = os.path.normpath(path + match.path.removeprefix(result.path))
    cli.show(result, "\n".join(_match_lines(result.matches, bool(options["context_lines"]))))
    if not cli.json and result.timed_out:
        output.note(f"timed out after {options['timeout_seconds']:g} s")
    elif not cli.json and not result.matches:
        output.aside("no matches")
    if not cli.json and result.binary_count:
        output.aside(f"binary files not searched: {result.binary_count:,}")
    _say_what_is_missing(cli, result)
    return result.exit_code()


def _match_lines(matches: list[Match], with_context: bool) -> list[str]:
    """Format the matches as grep does. A context line that two matches share appears once."""
    found: dict[tuple[str, int], str] = {}
    for match in matches:
        around = [*match.before, match.text, *match.after]
        for number, text in enumerate(around, match.line - len(match.before)):
            found.setdefault((match.path, number), f"-{number}-{text}")
        found[match.path, match.line] = f":{match.line}:{match.text}"
    lines: list[str] = []
    for (path, number), text in found.items():
        if with_context and lines and (path, number - 1) not in found:
            lines.append("--")
        lines.append(_one_line(path) + text)
    return lines


def _one_line(name: str) -> str:
    return name.replace("\n", "\\n")


def _say_what_is_missing(cli: Cli, reply: Listing | GrepResult) -> None:
    if cli.json:
        return
    for skipped in reply.skipped:
        output.aside(f"skipped {_one_line(skipped.path)}: {skipped.reason}")
    if reply.skipped_count > len(reply.skipped):
        output.aside(f"skipped {reply.skipped_count - len(reply.skipped):,} more")
    if reply.truncated:
        output.note(f"there is more: go on with --cursor {reply.next_cursor}")
