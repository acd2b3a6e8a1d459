"""`orca-ctl diff`."""

import io
import re
from collections.abc import Iterator

import click

from controller.cli import output, pager
from controller.cli.common import Cli, command
from controller.client.review import ReviewClient
from node_agent.protocol.review import MAX_DIFF_BYTES
from node_agent.system.store.text import with_controls_shown

# git's names for the parts of a diff, with its default colours.
_COLOURS = {"meta": "bold", "frag": "cyan", "old": "red", "new": "green", "context": "normal"}
_HUNK_LINES = {"+": "new", "-": "old"}
_STAT_BARS = r"(?m)(\| +\d+ )(\+*)(-*)$"


@command(
    examples=["orca-ctl diff fix", "orca-ctl diff fix --stat", "orca-ctl diff fix > fix.patch"]
)
@click.argument("session")
@click.option("--stat", is_flag=True, help="Show only which files changed, and by how much.")
def diff(cli: Cli, session: str, stat: bool) -> None:
    """Show a worker's work against its base: commits, uncommitted edits and untracked files.

    It uses the pager and the colours of your own `git diff`, and changes nothing in the worktree.
    """
    node = cli.open(ReviewClient, session)
    found = node.diff(session, stat=stat)
    if cli.json:
        output.json(found)
        return
    if found.text:
        pager.page([_coloured(with_controls_shown(found.text), stat)], "diff")
    elif not found.truncated:
        output.aside(f"{session} has changed nothing")
    for warning in found.warnings:
        output.note(f"warning: {warning}")
    if found.truncated:
        output.note(
            f"warning: the diff was cut, because it is longer than {MAX_DIFF_BYTES >> 20} MiB."
            f" `orca-ctl collect {session}` fetches the commits for your own `git diff`."
        )
    if found.text:
        cli.suggest("wait" if found.at_work else "land", session, "-n", node.name)


def _coloured(text: str, stat: bool) -> str:
    if not pager.wants_colour("color.diff"):
        return text
    codes = {part: pager.colour(f"color.diff.{part}", usual) for part, usual in _COLOURS.items()}

    def paint(part: str, words: str) -> str:
        return f"{codes[part]}{words}{pager.RESET}" if words and codes[part] else words

    if stat:
        return re.sub(_STAT_BARS, lambda m: m[1] + paint("new", m[2]) + paint("old", m[3]), text)
    return "".join(f"{paint(part, line)}\n" for part, line in _parts(text))


def _parts(patch: str) -> Iterator[tuple[str, str]]:
    """Yield each line of a patch, with git's name for its part."""
    in_hunk = False
    for line in io.StringIO(patch, newline="\n"):
        if line.startswith("@@"):
            in_hunk, part = True, "frag"
        elif in_hunk and not line.startswith("diff "):
            part = _HUNK_LINES.get(line[0], "context")
        else:
            in_hunk, part = False, "meta"
        yield part, line.removesuffix("\n")
