"""run."""

import click

from controller.cli import output
from controller.cli.common import Cli, command
from controller.cli.words import as_command
from controller.client.jobs import JobClient


@command(
    examples=[
        "orca-ctl run -n gpu1 -- nvidia-smi",
        "orca-ctl run -n gpu1 --workdir ~/model --timeout 300 -- 'pytest -x | tail'",
    ]
)
@click.argument("words", metavar="-- CMD...", nargs=-1, required=True)
@click.option("--workdir", default="~", metavar="DIR", help="Where it runs.  [default: ~]")
@click.option(
    "--timeout",
    type=click.FloatRange(0, min_open=True),
    metavar="SECONDS",
    help="End it after so long, and exit 124.",
)
def run(cli: Cli, words: tuple[str, ...], workdir: str, timeout: float | None) -> int:
    """Run a short command, show its output and exit with its code.

    It and all that it started end on Ctrl-C or a dropped link. For long work, use `launch`.
    CMD of one word is a bash command line; several words arrive exactly as given.
    """
    ran = cli.open(JobClient).run(
        as_command(words),
        workdir=workdir,
        timeout_seconds=timeout,
        on_output=None if cli.json else _print,
    )
    cli.show(ran, "")
    if ran.timed_out:
        output.note(f"timed out after {timeout:g} s")
    if ran.survivors:
        output.note(f"these outlived SIGKILL: pids {[process.pid for process in ran.survivors]}")
    return ran.exit_code


def _print(stream: str, data: bytes) -> None:
    output.raw(data, stderr=stream == "stderr")
