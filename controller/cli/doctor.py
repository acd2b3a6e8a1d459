"""`orca-ctl doctor`."""

from contextlib import suppress

import click

from controller.cli import output
from controller.cli.common import Cli, command
from controller.cli.page import TerminalPage
from controller.client.doctor import DoctorClient
from controller.link.fan import Fan
from controller.nodes.doctor import examine_pm
from controller.tables.layout import BOLD, DIM, GREEN, PLAIN, RED, YELLOW, count
from node_agent.protocol.doctor import Finding, exit_code_of
from node_agent.protocol.errors import OrcaError
from node_agent.system.failures import PREFIXES

_MARKS = {"ok": ("  ok    ", GREEN), "warning": ("  warn  ", YELLOW), "problem": ("  FAIL  ", RED)}


@command(
    examples=[
        "orca-ctl doctor",
        "orca-ctl doctor -n gpu1 --json",
        "orca-ctl doctor -n gpu1 --test-notify",
    ]
)
@click.option("--test-notify", is_flag=True, help="Also run each node's notify_command on a test.")
def doctor(cli: Cli, test_notify: bool) -> int:
    """Check this machine and every node, and give the fix for each finding. It changes nothing.

    It exits 0 if there are only warnings, 3 if something must be fixed, and 65 if all that is
    wrong is that a node does not answer.
    """
    names = cli.node_names() or []
    with suppress(OrcaError):  # The PM's own findings say what is wrong with its config.
        names = names or cli.fleet().nodes()
    examinations = Fan(
        names, lambda name: cli.open(DoctorClient, node=name).doctor(test_notify=test_notify)
    )
    own = _shown(cli, "this machine (the PM)", examine_pm())
    nodes = {name: _shown(cli, name, _as_findings(found)) for name, found in examinations}
    findings = [*own, *(finding for name in names for finding in nodes[name])]
    problems = sum(finding.status == "problem" for finding in findings)
    code = exit_code_of(findings)
    warnings = sum(finding.status == "warning" for finding in findings)
    summary = f"{count(problems, 'problem')}, {count(warnings, 'warning')}"
    listed = [{"node": name, "findings": nodes[name]} for name in names]
    cli.show({"ok": not problems, "pm": own, "nodes": listed}, "" if problems else summary)
    if problems:
        output.note(f"{PREFIXES.get(code, 'error')}: {summary}")
    return code


def _as_findings(found: list[Finding] | OrcaError) -> list[Finding]:
    if isinstance(found, OrcaError):
        return [Finding("config", "problem", found.message, found.hint, found.exit_code)]
    return found


def _shown(cli: Cli, title: str, findings: list[Finding]) -> list[Finding]:
    page = TerminalPage()
    page.line((title, BOLD))
    for finding in findings:
        page.wrapped([_MARKS[finding.status], (finding.check.ljust(12), PLAIN)], finding.message)
        page.wrapped([("fix: ".rjust(20), DIM)], finding.fix, BOLD)
    page.gap()
    if not cli.json:
        page.show()
    return findings
