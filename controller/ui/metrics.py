"""The view that plots a metric of one job, or of all the points of a sweep."""

import re
from collections.abc import Iterable, Sequence

from controller import Node, Scores
from controller.tables.layout import BOLD, CYAN, DIM, PLAIN, RED, YELLOW, Cell, Page
from controller.ui import chart
from controller.ui.views import View
from node_agent.protocol.metrics import Score

_SAMPLES = 200
_LOG_LINES = 100
_NAMED_NUMBER = re.compile(
    r"""(?<![\w/.@-])([A-Za-z][\w/.@-]{0,60})["']?(?: *[=:] *| +)["']?-?\d*\.\d+(?![.:\d])"""
)
# In order of preference.
_USUAL_NAMES = (r"(val|eval|test).*loss", "loss", "acc|score|reward|ppl|perplexity|err")
_COUNTERS = r"(?i)epochs?|steps?|iter\w*|lr|learning_rate|time|elapsed|eta"


class Plot(View):
    """`chosen` is the metric that the user has named. Without one, it is taken from the log."""

    title = "Plot"
    poll_seconds = 5
    chosen = ""
    names_seen: Sequence[str] = ()
    _found: Scores | None = None

    def obstacle(self) -> str | None:
        return None if self.job.sweep or self._sweep() else super().obstacle()

    def read(self, node: Node) -> None:
        if not self.names_seen:
            self.names_seen = names_in(self._some_output(node))
        if name := self.chosen or next(iter(self.names_seen), None):
            self._found = node.metric(self._sweep() or self.job_id, name, history=_SAMPLES)

    def _sweep(self) -> str | None:
        job = self.job
        return job.session if job.sweep else job.queue.sweep if job.queue else None

    def _some_output(self, node: Node) -> list[str]:
        job_ids = [self.job_id]
        if sweep := self._sweep():
            points = node.status(f"{sweep}-*", include_gpus=False).jobs
            points.sort(key=lambda point: point.state != "succeeded")
            job_ids = [point.job_id for point in points if point.latest_line][:3]
        return [line for job_id in job_ids for line in node.logs(job_id, lines=_LOG_LINES).lines]

    def _draw(self, page: Page, height: int) -> None:
        found = self._found
        measured = [s for s in found.scores if chart.finite(s.history)] if found else []
        if found is None or not measured:
            what = f"number after {found.metric}" if found else "line like `loss: 0.31`"
            page.wrapped([], f"There is no {what} in the log. Press m to name a metric.", DIM)
            return
        heading = [(found.metric, BOLD), ("  m: another metric", DIM)]
        if len(found.scores) == 1:
            (only,) = measured
            page.line(heading[0], (f" {only.text}", PLAIN), heading[1])
            chart.draw(page, [chart.Series(only.history, "", CYAN)], height - 1)
            return
        drawn = _spread(measured, self.job.session)
        pens = {score.session: pen for score, pen in zip(drawn, chart.PENS, strict=False)}
        series = [chart.Series(score.history, *pens[score.session]) for score in drawn]
        if len(drawn) < len(measured):
            heading.insert(1, (f" of {len(drawn)} of the {len(found.scores):,} points", PLAIN))
        page.line(*heading)
        # The table goes below the chart. Where that is out of sight, a legend goes beside it.
        room = height - len(found.scores) - 2
        if room >= chart.USEFUL_HEIGHT:
            chart.draw(page, series, room)
        else:
            legend = [[pens[s.session], (f" {_label(s)} {s.text}", PLAIN)] for s in drawn]
            chart.draw(page, series, max(min(height - 1, 20), len(legend) + 1), legend)
        self._add_table(page, found, pens)

    def _add_table(self, page: Page, found: Scores, pens: dict[str, Cell]) -> None:
        keys = list(dict.fromkeys(key for score in found.scores for key in score.values))
        rows: list[list[Cell]] = [
            [
                pens.get(score.session, ("", PLAIN)),
                (score.session, BOLD if score.session == self.job.session else PLAIN),
                (score.state, RED if score.state in ("failed", "orphaned") else PLAIN),
                *((score.values.get(key, ""), PLAIN) for key in keys),
                (score.problem, YELLOW) if score.problem else (score.text or "-", BOLD),
            ]
            for score in found.scores
        ]
        page.table(["", "SESSION", "STATE", *keys, found.metric], rows)


def names_in(lines: Iterable[str]) -> list[str]:
    """Return the names that decimal numbers follow in a log, the likeliest metric first."""

    def rank(name: str) -> tuple[int, bool]:
        usual = (at for at, pattern in enumerate(_USUAL_NAMES) if re.search(pattern, name, re.I))
        return next(usual, len(_USUAL_NAMES)), bool(re.fullmatch(_COUNTERS, name))

    own = (line[:1000] for line in lines if not line.startswith("[remote-fleet] "))
    return sorted({name: None for line in own for name in _NAMED_NUMBER.findall(line)}, key=rank)


def _spread(scores: list[Score], selected: str) -> list[Score]:
    """Choose the points to draw: the selected one, and others from the lowest to the highest."""
    if len(scores) <= len(chart.PENS):
        return scores
    chosen = {at for at, score in enumerate(scores) if score.session == selected}
    steps = len(chart.PENS) - len(chosen) - 1
    chosen |= {round(step * (len(scores) - 1) / steps) for step in range(steps + 1)}
    return [scores[at] for at in sorted(chosen)]


def _label(score: Score) -> str:
    return " ".join(f"{key}={value}" for key, value in score.values.items()) or score.session
