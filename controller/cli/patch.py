"""orca-ctl patch, rollback and patches."""

import sys
import time
from typing import BinaryIO

import click
import msgspec

from controller.cli import output
from controller.cli.common import Cli, command
from controller.client.patches import PatchClient
from node_agent.protocol.errors import NOT_FOUND, USAGE, OrcaError
from node_agent.protocol.patch import (
    Conflict,
    FileResult,
    HistoryEntry,
    PatchResult,
    RollbackResult,
    parse_expectation,
    read_patch,
)


@command(
    examples=[
        "orca-ctl patch -n gpu1 --workdir ~/project fix.patch --dry-run",
        "orca-ctl patch -n gpu1 --workdir ~/project <<'EOF'\n"
        "*** Begin Patch\n*** Update File: train.py\n-lr = 1e-3\n+lr = 3e-4\n*** End Patch\nEOF",
    ]
)
@click.argument("file", type=click.File("rb"), required=False)
@click.option("--workdir", required=True, metavar="DIR", help="Where the patch's paths start.")
@click.option("--dry-run", is_flag=True, help="Change nothing, and print a unified diff.")
@click.option("--strict", is_flag=True, help="Refuse loose and ambiguous matches.")
@click.option("--patch-id", metavar="ID", help="Apply at most once under this id.")
@click.option(
    "--expect",
    metavar="PATH=SHA256",
    multiple=True,
    help="Refuse unless the file has this hash, or with PATH=absent is not there.",
)
def patch(
    cli: Cli,
    file: BinaryIO | None,
    workdir: str,
    dry_run: bool,
    strict: bool,
    patch_id: str | None,
    expect: tuple[str, ...],
) -> int:
    """Apply a patch whole or not at all.

    FILE, or standard input, is in the format of Codex's apply_patch. Exit 1 means that the tree is
    as it was.
    """
    expected = dict(map(parse_expectation, expect))
    if file is None and (sys.stdin is None or sys.stdin.isatty()):
        raise USAGE("there is no patch", "Name its file, or pipe it in.")
    text = read_patch(file or sys.stdin.buffer)
    node = cli.open(PatchClient)
    result = node.patch(
        workdir, text, expected_sha256=expected, dry_run=dry_run, strict=strict, patch_id=patch_id
    )
    if result.diff and not cli.json:
        if sys.stdout.isatty():
            output.text(result.diff.removesuffix("\n"))
        else:
            output.raw(result.diff.encode())
    _report(cli, result, beside_a_diff=dry_run)
    if result.state in ("applied", "partial"):
        cli.suggest("rollback", result.patch_id, "-n", node.name)
    return result.exit_code()


@command(examples=["orca-ctl rollback -n gpu1 fix-lr", "orca-ctl rollback -n gpu1 fix-lr --force"])
@click.argument("patch_id", metavar="ID")
@click.option("--force", is_flag=True, help="Overwrite later edits, after saving them.")
def rollback(cli: Cli, patch_id: str, force: bool) -> int:
    """Put back the files of a patch, even an interrupted one, as they were before it."""
    result = cli.open(PatchClient).rollback(patch_id, force=force)
    _report(cli, result)
    return result.exit_code()


@command(examples=["orca-ctl patches -n gpu1", "orca-ctl patches -n gpu1 fix-lr"])
@click.argument("patch_id", metavar="[ID]", required=False)
@click.option("--limit", type=int, default=20, show_default=True, help="How many to list.")
def patches(cli: Cli, patch_id: str | None, limit: int) -> None:
    """List patches, newest first; or show one, waiting for it if it is in progress."""
    node = cli.open(PatchClient)
    history = node.patch_history(patch_id, limit=limit)
    if patch_id is not None and not history.patches:
        raise NOT_FOUND(f"no patch with the id {patch_id} has changed anything on {node.name}")
    width = max((len(entry.patch_id) for entry in history.patches), default=0)
    lines = [f"{entry.patch_id:<{width}}  {_describe_entry(entry)}" for entry in history.patches]
    if history.omitted:
        lines.append(f"and {history.omitted} older: raise --limit to see them")
    cli.show(history, "\n".join(lines) or f"no patches on {node.name}")


def _report(cli: Cli, result: PatchResult | RollbackResult, beside_a_diff: bool = False) -> None:
    if cli.json:
        fields = msgspec.to_builtins(result)
        if result.error is None:
            del fields["error"]  # In every command's JSON, that key means failure.
        output.json(fields)
    else:
        for warning in result.warnings:
            output.note(f"warning: {warning}")
        if result.error is None or result.state == "partial":
            (output.note if beside_a_diff else output.text)(_summary(result))
        for path in result.saved:
            output.note(f"saved what was overwritten: {path}")
    if error := result.error:
        details = [] if cli.json else result.conflicts
        if len(details) > 1 or any(conflict.expected for conflict in details):
            output.note("\n".join(map(_describe_conflict, details)))
        output.failure(OrcaError(error.code, result.exit_code(), error.message, error.hint))


def _summary(result: PatchResult | RollbackResult) -> str:
    subject = {"clean": "nothing was written", "unchanged": "the patch changes nothing"}
    heading = f"{result.state}: {subject.get(result.state, result.patch_id)}"
    undid = "undid " * result.state.endswith("rolled_back")
    return "\n".join([heading, *(f"  {undid}{_describe_file(file)}" for file in result.files)])


def _describe_file(file: FileResult) -> str:
    name = f"{file.path} -> {file.move_to}" if file.move_to else file.path
    detail = f"now {file.state}" if file.state else f"+{file.added} -{file.removed}"
    return f"{file.action:<6} {name} ({detail})"


def _describe_conflict(conflict: Conflict) -> str:
    lines = [conflict.message]
    if conflict.expected:
        lines += ["  expected:", *(f"{'':>8} | {line}" for line in conflict.expected)]
    if passage := conflict.closest:
        lines.append(f"  closest, {int(passage.similarity * 100)}% alike:")
        lines += [f"{n:>8} | {line}" for n, line in enumerate(passage.lines, passage.line)]
    return "\n".join(lines)


def _describe_entry(entry: HistoryEntry) -> str:
    when = time.strftime("%Y-%m-%d %H:%M", time.localtime(entry.updated_at_epoch))
    files = f"{entry.file_count} file{'s' * (entry.file_count != 1)}"
    pruned = "" if entry.has_backup else " (backup pruned)"
    return f"{entry.state:<11}  {when}  {files} in {entry.workdir}{pruned}"
