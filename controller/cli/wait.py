"""`orca-ctl wait`."""

import sys
from itertools import islice

import click

from controller.cli import output
from controller.cli.common import Cli, command
from controller.cli.live_line import LiveLine
from controller.tables import jobs
from controller.tables.layout import count
from node_agent.protocol.jobs import JobStatus
from node_agent.protocol.wait import Until, Waited
from node_agent.protocol.workers import WorkerStatus

_CHECK_LINES = 20
_SHOWN_AWAITED = 10


@command(
    examples=[
        "orca-ctl wait train && orca-ctl pull model/final.pt",
        "orca-ctl wait fix 'sweep-*' --any --timeout 600",
        "orca-ctl wait --any",
        "orca-ctl wait fix --for idle --json",
    ]
)
@click.argument("sessions", nargs=-1)
@click.option(
    "--any", "any_one", is_flag=True, help="Return as soon as one session finishes or needs you."
)
@click.option(
    "--for",
    "until",
    type=click.Choice(["done", "idle"]),
    default="done",
    help="With `idle`, a turn that ends without a report exits 0, not 2.  [default: done]",
)
@click.option(
    "--timeout",
    type=click.FloatRange(0),
    metavar="SECONDS",
    help="Stop waiting after SECONDS, and exit 124. The work keeps running.",
)
def wait(
    cli: Cli, sessions: tuple[str, ...], any_one: bool, until: Until, timeout: float | None
) -> int:
    """Wait until jobs and workers, on any nodes, are done or need you.

    It exits 0 if they are done; 2 if one has failed, crashed, was stopped, is blocked or needs
    input; and 124 on --timeout. It reconnects when a link drops, and never stops the work.

    With --any and no SESSIONS, it returns the next thing anywhere that finishes or needs you, and
    nothing that it has shown before.
    """
    progress = _Progress(quiet=cli.json)
    try:
        result = cli.fleet(cli.node_names()).wait(
            sessions,
            any_one=any_one,
            until=until,
            timeout_seconds=timeout,
            on_change=progress.show,
        )
    finally:
        progress.line.clear()
    late = [_describe(waited) for waited in result.jobs if waited.outcome == "timed_out"]
    if result.timed_out and not sessions:
        late = ["nothing new has finished or needs you"]
    cli.show(result, "\n".join(late))
    for waited in result.jobs:
        if step := _next_step(waited):
            cli.suggest(step[0], waited.session, "-n", waited.node, *step[1:])
    return result.exit_code()


class _Progress:
    """Prints each outcome as it comes, and lists the rest on the terminal's last line."""

    def __init__(self, quiet: bool) -> None:
        self.line = LiveLine(sys.stderr)
        self._quiet = quiet
        self._awaited: dict[tuple[str, str], str] = {}

    def show(self, waited: Waited) -> None:
        assert waited.job is not None
        self.line.clear()
        key = waited.node, waited.session
        self._awaited[key] = f"{waited.session} ({_state(waited.job)})"
        if waited.outcome != "pending":
            del self._awaited[key]
            if not self._quiet:
                output.text(_describe(waited))
        if self._awaited:
            total = f"{len(self._awaited):,}: " if len(self._awaited) > _SHOWN_AWAITED else ""
            first = islice(self._awaited.values(), _SHOWN_AWAITED)
            self.line.draw(f"waiting for {total}{', '.join(first)}")


def _state(job: JobStatus) -> str:
    return "checking" if isinstance(job, WorkerStatus) and job.checking else jobs.state(job)[0]


def _describe(waited: Waited) -> str:
    job, head = waited.job, f"{waited.session} on {waited.node}: {waited.outcome.replace('_', ' ')}"
    if job is None:
        return f"{head}; {waited.node} did not answer"
    lines = [jobs.latest(job)]
    if waited.outcome == "timed_out":
        head += f"; last seen {_state(job)}, and left alone"
    elif _failed_its_check(job):
        head += " its check" * (waited.outcome == "failed")
    elif waited.outcome in ("failed", "crashed") and job.state != "running":
        if job.failed_stage and job.exit_code == 0:
            head += ", though its shell exited 0"
        elif job.exit_code is not None:
            head += f", exit code {job.exit_code}"
        tail = [line for line in job.log_tail if not line.startswith("[remote-fleet] ")]
        lines = [jobs.need(job) or job.note or "", *tail] if tail else lines
    if isinstance(job, WorkerStatus):
        if jobs.is_empty_handed(job) and not job.cleaned_up:
            head += ", but NOTHING IS COMMITTED"
        elif job.commits_ahead:
            head += f", {count(job.commits_ahead, 'commit')} ahead"
        if waited.outcome == "done" and job.verified:
            head += ", verified"
        if _failed_its_check(job):
            output_lines = (job.verify_output or "").splitlines()[-_CHECK_LINES:]
            lines = [jobs.need(job) or "", jobs.fix_obstacle(job) or "", *output_lines]
        if waited.outcome == "needs_input":
            lines = f"{jobs.need(job) or ''}\n{jobs.dialog(job)}".splitlines()
    return "\n  ".join([head, *filter(None, lines)])


def _failed_its_check(job: JobStatus) -> bool:
    return job.needs_you is not None and job.needs_you.reason == "verify_failed"


def _next_step(waited: Waited) -> list[str]:
    job = waited.job
    if job and _failed_its_check(job) and job.state != "running":
        return ["spawn", "--resume", "--prompt", "TEXT"]
    if waited.outcome in ("failed", "crashed") and job and job.state != "running":
        return ["logs"] if job.log_path else []
    if not isinstance(job, WorkerStatus) or job.cleaned_up:
        return []
    if waited.outcome == "done":
        return ["diff"]
    if job.state != "running" or waited.outcome in ("pending", "timed_out"):
        return []
    if job.question_id:
        form = "yes|no|NUMBER|TEXT" if job.activity == "needs_input" else "TEXT"
        return ["answer", "--question", job.question_id, form]
    return ["attach"] if job.activity in ("needs_input", "auth_failed") else ["send", "TEXT"]
