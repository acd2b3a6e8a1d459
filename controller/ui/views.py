"""What can be shown of the selected row. Each view reads from the row's node, and draws a page."""

import re
from collections.abc import Sequence

from rich.cells import chop_cells

from controller import Diff, JobStatus, Node, OrcaError, WorkerStatus
from controller.tables import detail
from controller.tables import jobs as words
from controller.tables.layout import BOLD, CYAN, DIM, GREEN, PLAIN, RED, Page, count
from node_agent.protocol.review import TranscriptEntry
from node_agent.system.store.text import printable, with_controls_shown

LOG_LINES = 1000
TRANSCRIPT_ENTRIES = 400
DIFF_BYTES = 512 << 10

_SUMMARY_LOG_LINES = 8
_TRANSCRIPT_PAGE_CHARACTERS = 128 << 10
_MESSAGE_CHARACTERS = 20_000
_RESULT_LINES = 4


class View:
    """One view of one job. `read` runs in a thread, and may do so while `draw` does."""

    title = ""
    # The pause between two reads, while the job is running.
    poll_seconds = 2.0
    # Whether the latest is at the bottom, so that it opens there and stays there.
    follows_end = False

    def __init__(self, job: JobStatus) -> None:
        self.job = job
        self.has_read = False
        self.error: OrcaError | None = None

    def obstacle(self) -> str | None:
        """Say why there is nothing to read for this job, if that is so."""
        return "It has not started yet." if self.job.state == "queued" else None

    def read(self, node: Node) -> None:
        raise NotImplementedError

    def has_more(self) -> bool:
        """Return whether `read` should be called again at once."""
        return False

    def draw(self, page: Page, height: int) -> None:
        """Add what has been read. If the last read failed, that is said where the eye will be."""
        if obstacle := self.obstacle():
            page.wrapped([], obstacle, DIM)
            return
        if not self.follows_end:
            self._add_error(page)
        if self.has_read:
            self._draw(page, height)
        elif not self.error:
            page.line(("Reading…", DIM))
        if self.follows_end:
            self._add_error(page)

    @property
    def job_id(self) -> str:
        return self.job.job_id or self.job.session

    def _draw(self, page: Page, height: int) -> None:
        raise NotImplementedError

    def _add_error(self, page: Page) -> None:
        if self.error:
            page.wrapped([], self.error.message, RED)
            page.wrapped([], self.error.hint, DIM)


class Summary(View):
    """What `status SESSION` says. `outcome` is what the last key pressed on this row led to."""

    title = "Info"
    poll_seconds = 5
    outcome: detail.Fact | None = None
    _tail: Sequence[str] = ()

    def obstacle(self) -> str | None:
        has_log = words.has_plain_log(self.job) and self.job.log_path
        return None if has_log else "It has no log to quote."

    def read(self, node: Node) -> None:
        self._tail = _own_lines(node.logs(self.job_id, lines=_SUMMARY_LOG_LINES + 2).lines)

    def draw(self, page: Page, height: int) -> None:
        facts = [
            (label, choices(self.job) if label == "screen" else text, style)
            for label, text, style in detail.facts(self.job)
            if label != "answer"
        ]
        if tail := "\n".join(line[:500] for line in self._tail[-_SUMMARY_LOG_LINES:]):
            labels = [label for label, *_ in facts]
            routine = (at for at, label in enumerate(labels) if label in ("command", "branch"))
            facts.insert(next(routine, len(facts)), ("output", tail, PLAIN))
        detail.add_heading(page, self.job)
        detail.add_facts(page, [self.outcome, *facts] if self.outcome else facts)


class Output(View):
    """An agent's screen, any other job's log, or the latest line of each point of a sweep."""

    title = "Log"
    follows_end = True
    _lines: Sequence[str] = ()
    _points: Sequence[JobStatus] = ()
    _is_cut = False

    def obstacle(self) -> str | None:
        return None if self.job.sweep else super().obstacle()

    def read(self, node: Node) -> None:
        if self.job.sweep:
            listed = node.status(f"{self.job.session}-*", include_gpus=False).jobs
            self._points = [j for j in listed if j.queue and j.queue.sweep == self.job.session]
        elif has_screen(self.job):
            screen = "\n".join(line.rstrip() for line in node.screen(self.job_id).lines)
            self._lines, self._is_cut = (
                re.sub(r"\n{3,}", "\n\n", screen).strip("\n").split("\n"),
                False,
            )
        else:
            tail = node.logs(self.job_id, lines=LOG_LINES)
            self._lines, self._is_cut = _own_lines(tail.lines), tail.truncated

    def _draw(self, page: Page, height: int) -> None:
        if self._points:
            words.add_table(page, words.ranked(list(self._points)), with_nodes=False)
            return
        if self._is_cut:
            page.wrapped([], f"Earlier lines are in {self.job.log_path}", DIM)
        for line in self._lines:
            # An agent's terminal is wider than this page, and it draws rules across all of it.
            is_rule = len(set(line)) == 1 and not line.isascii()
            _add_line(page, line[: page.width] if is_rule else re.sub(r" {40,}", "   ", line))
        if not self._lines:
            page.line(("It has printed nothing.", DIM))


class Conversation(View):
    title = "Transcript"
    poll_seconds = 3
    follows_end = True
    # The entries before the page that `_cursor` leads to, and those of that page.
    _earlier: Sequence[TranscriptEntry] = ()
    _entries: Sequence[TranscriptEntry] = ()
    _cursor: str | None = None
    _has_more = False

    def obstacle(self) -> str | None:
        return super().obstacle() or _unless_worker(self.job, "a transcript")

    def read(self, node: Node) -> None:
        self._has_more = False
        page = node.transcript(
            self.job_id, cursor=self._cursor, page_characters=_TRANSCRIPT_PAGE_CHARACTERS
        )
        self._entries = [*self._earlier, *page.entries][-TRANSCRIPT_ENTRIES:]
        if page.next_cursor:
            self._earlier, self._cursor, self._has_more = self._entries, page.next_cursor, True

    def has_more(self) -> bool:
        return self._has_more

    def _draw(self, page: Page, height: int) -> None:
        whole = f"orca-ctl transcript {self.job.session}"
        if len(self._entries) == TRANSCRIPT_ENTRIES:
            page.wrapped([], f"For the start, run: {whole}", DIM)
        # All that the agent or a tool wrote is indented, so none of it can pass for a heading.
        for entry in self._entries:
            if entry.kind == "tool_call":
                page.wrapped([("  > ", CYAN)], f"{entry.tool}: {_first_lines(entry.text)}", CYAN)
            elif entry.kind == "tool_result":
                for line in _first_lines(entry.text).splitlines():
                    page.line((f"    | {line}", DIM))
            else:
                page.gap()
                page.line((entry.kind, {"error": RED, "notice": DIM}.get(entry.kind, BOLD)))
                page.wrapped([("  ", PLAIN)], entry.text[:_MESSAGE_CHARACTERS])
                if len(entry.text) > _MESSAGE_CHARACTERS:
                    page.wrapped([], f"For the rest, run: {whole}", DIM)


class Changes(View):
    title = "Diff"
    poll_seconds = 10
    _diff: Diff

    def obstacle(self) -> str | None:
        if isinstance(self.job, WorkerStatus) and self.job.cleaned_up:
            return "It has been cleaned up, so its worktree is gone."
        return super().obstacle() or _unless_worker(self.job, "a diff")

    def read(self, node: Node) -> None:
        self._diff = node.diff(self.job_id, max_bytes=DIFF_BYTES)

    def _draw(self, page: Page, height: int) -> None:
        diff = self._diff
        if diff.truncated:
            page.wrapped([], f"This is only the start of: orca-ctl diff {diff.session}", RED)
        for warning in diff.warnings:
            page.wrapped([("warning: ", RED)], warning)
        page.line((f"{count(diff.files_changed, 'file')} changed", BOLD))
        for file in diff.files:
            added, removed = f"+{file.added}", f"-{file.removed}"
            sizes = [(added.rjust(6), GREEN), (removed.rjust(6), "31")]
            sizes = [("binary".rjust(12), DIM)] if file.added is None else sizes
            page.line(*sizes, (f"  {with_controls_shown(file.path)}", PLAIN))
        is_in_hunk = False
        for line in with_controls_shown(diff.text).split("\n"):
            if line.startswith("diff "):
                page.gap()
            is_in_hunk = line.startswith("@@") or (is_in_hunk and not line.startswith("diff "))
            style = {"+": GREEN, "-": "31", "@": CYAN}.get(line[:1], PLAIN) if is_in_hunk else BOLD
            _add_line(page, line, style, continued="  ")


def choices(job: JobStatus) -> str:
    """Return a worker's dialog from the line above its numbered choices, or all if it has none."""
    lines = words.dialog(job).splitlines() if isinstance(job, WorkerStatus) else []
    starts = [at for at, line in enumerate(lines) if re.match(r"\W*1\. ", line)]
    return "\n".join(lines[max(starts[-1] - 1, 0) if starts else 0 :])


def has_screen(job: JobStatus) -> bool:
    return job.state == "running" and not words.has_plain_log(job)


def _unless_worker(job: JobStatus, what: str) -> str | None:
    return None if isinstance(job, WorkerStatus) else f"Only a worker has {what}."


def _own_lines(lines: list[str]) -> list[str]:
    """Leave out the lines that the supervisor adds to a log."""
    return [line for line in lines if not line.startswith("[remote-fleet] ")]


def _first_lines(text: str) -> str:
    lines = text.strip().splitlines()
    return "\n".join(lines if len(lines) <= _RESULT_LINES + 1 else [*lines[:_RESULT_LINES], "…"])


def _add_line(page: Page, line: str, style: str = PLAIN, continued: str = "") -> None:
    """Add one line of output. One that is too long is folded where it is, as a terminal would."""
    first, *rest = chop_cells(printable(line).expandtabs(4), page.width) or [""]
    page.line((first, style))
    for part in chop_cells("".join(rest), max(page.width - len(continued), 2)) if rest else []:
        page.line((continued, PLAIN), (part, style))
