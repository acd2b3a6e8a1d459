"""`orca-ctl ui`."""

import gc
import os
import signal
import subprocess
import sys
import tempfile

from controller.cli.attach import for_this_terminal
from controller.cli.common import Cli, command
from controller.fleet.fleet import Fleet
from node_agent.protocol.errors import USAGE


@command(examples=["orca-ctl ui", "orca-ctl ui -n gpu1,gpu2"])
def ui(cli: Cli) -> int:
    """Show the fleet as a live dashboard, with what needs you on top. Press ? for its keys.

    Single keys answer, send, attach, retry, stop and land.
    """
    is_terminal = sys.stdin.isatty() and sys.stdout.isatty() and sys.stderr.isatty()
    if cli.json or not is_terminal or os.environ.get("TERM") == "dumb":
        raise USAGE(
            "ui has no JSON form" if cli.json else "ui needs a terminal",
            "For scripts: orca-ctl status --json, or orca-ctl events --follow --json",
        )
    from controller.ui.app import Dashboard

    # Not `cli.fleet()`: its clients would take the same message, sent twice, for one repeated.
    fleet = Fleet(cli.node_names())
    fleet.adopt_ledger()
    if not os.environ.get("NO_COLOR"):
        os.environ.pop("NO_COLOR", None)  # Textual would obey an empty one.
    dashboard = Dashboard(fleet, _attach)
    gc.freeze()  # Or the collector would hold up a key now and then, to look through Textual.
    dashboard.run()
    return dashboard.return_code or 0


def _attach(argv: list[str]) -> str | None:
    """Run an attach command to its end. If it fails, return why."""
    argv, env = for_this_terminal(argv)
    # Ctrl-C while ssh connects should end only ssh. A child would inherit SIG_IGN.
    before = signal.signal(signal.SIGINT, lambda *_: None)
    try:
        # A file, since a persisting ssh master would hold a pipe open.
        with tempfile.TemporaryFile("w+", errors="replace") as said:
            code = subprocess.run(argv, env=env, stderr=said).returncode
            said.seek(0)
            return f"attach exited with {code}\n{said.read(2000)}" if code else None
    except OSError as error:
        return f"{argv[0]} cannot be run: {error.strerror}"
    finally:
        signal.signal(signal.SIGINT, before)
