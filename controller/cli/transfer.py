"""push and pull."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import click

from controller.cli import output
from controller.cli.common import Cli, command
from controller.cli.live_line import LiveLine
from controller.client.files import FileClient
from controller.tables.layout import size
from node_agent.protocol.transfer import CopyProgress, CopyResult

_REDRAW_SECONDS = 0.2
# Where a line cannot be redrawn, each report stays in somebody's log or context.
_REPORT_SECONDS = 5

_overwrite = click.option(
    "--overwrite", is_flag=True, help="Also replace files that are newer at the destination."
)


@command(
    examples=[
        "orca-ctl push -n gpu1 . proj           # this directory becomes ~/proj",
        "orca-ctl push -n gpu1 configs proj/    # goes inside, as ~/proj/configs",
    ]
)
@click.argument("local", type=click.Path(readable=False))
@click.argument("remote")
@_overwrite
@click.option("--no-ignore", is_flag=True, help="Also send what .gitignore names.")
def push(cli: Cli, local: str, remote: str, overwrite: bool, no_ignore: bool) -> None:
    """Copy a file or a directory to a node.

    Only what changed is sent, and nothing is deleted. After a dropped link, the same command goes
    on where it stopped. `.git` is never copied.
    """
    node = cli.open(FileClient)
    with _progress() as show:
        result = node.push(
            local, remote, overwrite=overwrite, use_gitignore=not no_ignore, on_progress=show
        )
    _report(cli, result, f"{node.name}:{result.destination}")
    cli.suggest("ls", result.destination, "-n", node.name)


@command(
    examples=[
        "orca-ctl pull -n gpu1 runs/7/plots     # becomes ./plots",
        "orca-ctl pull -n gpu1 runs/7/last.pt checkpoints/",
        "orca-ctl pull -n gpu1 runs --glob '*.{json,png}'",
    ]
)
@click.argument("remote")
@click.argument("local", required=False, type=click.Path(readable=False))
@_overwrite
@click.option("--glob", metavar="GLOB", help="Copy only the files that match, at any depth.")
def pull(cli: Cli, remote: str, local: str | None, overwrite: bool, glob: str | None) -> None:
    """Copy a file or a directory from a node, by default into the current directory.

    Only what changed is fetched, and nothing is deleted. After a dropped link, the same command
    goes on where it stopped. `.git` is never copied.
    """
    with _progress() as show:
        result = cli.open(FileClient).pull(
            remote, local, overwrite=overwrite, glob=glob, on_progress=show
        )
    _report(cli, result, result.destination)


@contextmanager
def _progress() -> Iterator[Callable[[CopyProgress], None]]:
    line = LiveLine(sys.stderr)
    interval = _REDRAW_SECONDS if line.is_live else _REPORT_SECONDS
    due = time.monotonic() + interval

    def show(progress: CopyProgress) -> None:
        nonlocal due
        if time.monotonic() < due:
            return
        due = time.monotonic() + interval
        done, total = progress.done_bytes, progress.total_bytes
        text = f"{done / (total or 1):4.0%}  {size(done)} of {size(total)}  {progress.path}"
        (line.draw if line.is_live else output.note)(text.rstrip())

    try:
        yield show
    finally:
        line.clear()


def _report(cli: Cli, result: CopyResult, where: str) -> None:
    parts = [f"{result.copied:,} copied ({size(result.bytes_sent)})"]
    if result.bytes_resumed:
        parts.append(f"resumed after {size(result.bytes_resumed)}")
    if result.unchanged:
        parts.append(f"{result.unchanged:,} unchanged")
    if result.ignored_count:
        parts.append(f"{result.ignored_count:,} ignored by git")
    if result.skipped_count:
        parts.append(f"{result.skipped_count:,} skipped")
    cli.show(result, f"{where}: {', '.join(parts)}")
    if not cli.json:
        for skipped in result.skipped:
            output.aside(f"skipped {skipped.path}: {skipped.reason}")
        for warning in result.warnings:
            output.aside(f"warning: {warning}")
