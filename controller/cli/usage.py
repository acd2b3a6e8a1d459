"""`orca-ctl usage`."""

import click

from controller.cli import output, results
from controller.cli.common import Cli, command
from controller.cli.page import TerminalPage
from controller.client.review import Usage
from controller.tables.layout import BOLD, DIM, PLAIN, Cell
from controller.tables.quota import describe_window
from node_agent.protocol.review import Tokens

_HEADER = ("SESSION", "NODE", "INPUT", "CACHE READ", "CACHE WRITE", "OUTPUT", "COST", "QUOTA")


@command(examples=["orca-ctl usage", "orca-ctl usage fix 'docs-*' --json"])
@click.argument("sessions", metavar="[SESSIONS]...", nargs=-1)
def usage(cli: Cli, sessions: tuple[str, ...]) -> int:
    """Show the tokens that workers have used, by worker and in total.

    Cost and quota windows are shown where the agent reports them. It exits 1 if a node or a session
    is missing from the total.
    """
    used = cli.fleet(cli.node_names()).usage(sessions)
    if cli.json or not used.workers:
        cli.show(used, "There are no workers.")
    else:
        _draw(used)
    for node, why in used.failed_nodes.items():
        output.note(f"warning: {node} is not counted: {why}")
    results.note_failures(used.failures)
    return used.exit_code()


def _draw(used: Usage) -> None:
    rows = [
        [
            (worker.session, BOLD),
            (worker.node, PLAIN),
            *_figures(worker.tokens, worker.cost_usd),
            (", ".join(map(describe_window, worker.quota_windows)), PLAIN),
        ]
        for worker in used.workers
    ]
    if len(rows) > 1:
        figures = _figures(used.tokens, used.cost_usd)
        rows.append([("total", BOLD), ("", PLAIN), *figures, ("", PLAIN)])
    page = TerminalPage()
    page.table(_HEADER, rows, spill=len(rows))
    sessions_by_note: dict[str, list[str]] = {}
    for worker in used.workers:
        if worker.note:
            sessions_by_note.setdefault(worker.note, []).append(worker.session)
    for note, sessions in sessions_by_note.items():
        page.wrapped([], f"{', '.join(sessions)}: {note}", DIM)
    page.show()


def _figures(tokens: Tokens | None, cost_usd: float | None) -> list[Cell]:
    counts = (tokens.input, tokens.cache_read, tokens.cache_write, tokens.output) if tokens else ()
    cells = [(f"{count:,}", PLAIN) for count in counts] or [("-", DIM)] * 4
    if cost_usd is None:
        return [*cells, ("-", DIM)]
    return [*cells, ("<$0.01" if 0 < cost_usd < 0.005 else f"${cost_usd:,.2f}", PLAIN)]
