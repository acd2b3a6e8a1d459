"""`orca-ctl run`."""

from typing import Any

import click

from controller.cli import output
from controller.cli.common import Cli, command, in_session_option
from controller.cli.words import as_command
from controller.client.run import RunClient
from node_agent.protocol.run import Ran

_LONGEST_LINE_BYTES = 1 << 16


@command(
    examples=[
        "orca-ctl run -n gpu1 -- nvidia-smi",
        "orca-ctl run -n gpu1 --workdir ~/model --timeout 300 -- 'pytest -x | tail'",
        "orca-ctl run --in fix -- npm test",
        "orca-ctl run -n gpu1,gpu2,gpu3 -- df -h /scratch",
    ]
)
@click.argument("words", metavar="-- CMD...", nargs=-1, required=True)
@click.option("--workdir", default="~", metavar="DIR", help="Where it runs.  [default: ~]")
@click.option(
    "--timeout",
    type=click.FloatRange(0, min_open=True),
    metavar="SECONDS",
    help="End it after SECONDS, and exit 124.",
)
@in_session_option
def run(
    cli: Cli, words: tuple[str, ...], workdir: str, timeout: float | None, in_session: str | None
) -> int:
    """Run a short command, show its output and exit with its code.

    It and all that it started end on Ctrl-C or a dropped link. For long work, use `launch`.
    CMD of one word is a bash command line; several words arrive exactly as given.
    With -n a,b,c it runs on all at once, and exits with the highest code.
    """
    options: dict[str, Any] = {
        "command": as_command(words),
        "workdir": workdir,
        "timeout_seconds": timeout,
        "in_session": in_session,
    }
    if "," in (cli.node or ""):
        return _run_on_several(cli, options)
    ran = cli.open(RunClient, in_session).run(on_output=None if cli.json else _print, **options)
    cli.show(ran, "")
    return _conclude(ran, timeout, "")


def _run_on_several(cli: Cli, options: dict[str, Any]) -> int:
    from controller.cli.several import Several

    several = Several(cli)
    width = max(map(len, several.names)) + 2

    def run_on(client: RunClient) -> Ran:
        label = f"{client.name}:".ljust(width).encode()
        unfinished = {"stdout": b"", "stderr": b""}

        def print_lines(stream: str, data: bytes) -> None:
            *lines, rest = (unfinished[stream] + data).split(b"\n")
            if len(rest) > _LONGEST_LINE_BYTES:
                lines, rest = [*lines, rest], b""
            unfinished[stream] = rest
            with several.printing():
                _print(stream, b"".join(b"%s%s\n" % (label, line) for line in lines))

        try:
            return client.run(on_output=None if cli.json else print_lines, **options)
        finally:
            for stream in [stream for stream, rest in unfinished.items() if rest]:
                print_lines(stream, b"\n")

    timeout = options["timeout_seconds"]
    return several.run(RunClient, run_on, lambda name, ran: _conclude(ran, timeout, f"{name}: "))


def _conclude(ran: Ran, timeout: float | None, label: str) -> int:
    if ran.timed_out:
        output.note(f"{label}timed out after {timeout:g} s")
    if ran.survivors:
        pids = [process.pid for process in ran.survivors]
        output.note(f"{label}these outlived SIGKILL: pids {pids}")
    return ran.exit_code


def _print(stream: str, data: bytes) -> None:
    output.raw(data, stderr=stream == "stderr")
