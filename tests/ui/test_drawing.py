"""The dashboard's order of rows, its choice of a metric, and its charts."""

import math
from types import SimpleNamespace

import pytest

from controller import JobStatus, NodeView, Scores
from controller.tables.layout import Page
from controller.ui import actions, chart, metrics, nodes, rows
from node_agent.jobs.undone import UndoneLaunch
from node_agent.protocol import attention
from node_agent.protocol.errors import UNREACHABLE
from node_agent.protocol.metrics import Score
from node_agent.protocol.queue import QueueInfo, SweepCounts
from node_agent.protocol.review import QuotaWindow
from node_agent.protocol.slurm import SlurmInfo


def job(session, state, job_id=None, **fields):
    made = JobStatus(
        node="gpu1",
        session=session,
        job_id=job_id or session,
        state=state,
        started_at="2999-01-01T00:00:00Z",
        **fields,
    )
    attention.assess(made)
    return made


def text_of(page):
    return ["".join(text for text, _ in line).rstrip() for line in page.lines]


def test_what_needs_you_comes_first_and_points_follow_their_sweep():
    sweep = job("sw", "running", sweep=SweepCounts(3, 0, 1, 1, 1, 0), queue=QueueInfo())
    states = {"sw-10": "failed", "sw-2": "succeeded", "sw-1": "running"}
    points = [job(name, state, queue=QueueInfo(sweep="sw")) for name, state in states.items()]
    waiting = [job(f"q{at}", "queued", queue=QueueInfo(position=at)) for at in (2, 1)]

    arranged = rows.arrange(
        [job("old", "succeeded"), *waiting, sweep, job("bad", "failed")], points
    )

    assert [(row.section, row.job.session) for row in arranged] == [
        ("Needs you", "bad"),
        *(("Running", name) for name in ("sw", "sw-1", "sw-2", "sw-10")),
        ("Queued", "q1"),
        ("Queued", "q2"),
        ("Finished", "old"),
    ]
    assert [row.job.session for row in rows.matching(arranged, " SW-1  fail")] == ["sw-10"]


def test_a_selection_follows_its_session_unless_it_is_on_an_earlier_job():
    earlier = job("a", "failed", "a-1", superseded=True)
    now = rows.arrange([earlier, job("a", "running", "a-2"), job("b", "running")])

    def after(selected):
        found = rows.successor(rows.Row(selected, rows.RUNNING), now)
        return found and found.job.job_id

    assert after(job("a", "queued", "a-entry")) == "a-2"
    assert after(job("a", "failed", "a-1")) == "a-2"
    assert after(earlier) == "a-1"
    assert after(job("gone", "running")) is None


def test_no_key_is_offered_that_the_node_would_always_refuse():
    (retry,) = (action for action in actions.ACTIONS if action.verb == "retry")
    undone = UndoneLaunch("a-1", "a", 0, "it was undone").describe("gpu1")
    assert retry.applies(job("a", "failed", command="false")) and not retry.applies(undone)
    assert actions.can_attach(job("a", "running"))
    assert not actions.can_attach(job("a", "running", slurm=SlurmInfo()))


def test_a_node_whose_quota_has_been_reset_shows_its_load():
    machine = SimpleNamespace(runner="tmux", gpus=None, gpus_error=None, load=[0.5], cores=8)
    view = SimpleNamespace(error=None, machine=machine)
    reset = SimpleNamespace(quota_windows=[QuotaWindow(300, 90, resets_at=1)])
    feeds = [SimpleNamespace(name=name, view=view, quotas=[reset]) for name in "ab"]
    nodes.add_summary(page := Page(80), feeds, most_lines=1)
    assert text_of(page) == ["a load 0.5/8   b load 0.5/8"]


def test_a_dead_node_is_named_even_when_most_nodes_do_not_fit():
    feeds = [SimpleNamespace(name=f"node{number}", view=None) for number in range(20)]
    feeds[-1].view = NodeView(node="node19", jobs=[], error=UNREACHABLE("no route"))
    nodes.add_summary(page := Page(80), feeds, most_lines=2)
    first, second = text_of(page)
    assert first.startswith("node19 UNREACHABLE")
    assert second.endswith(f"+{20 - (first + second).count('node')} more (n)")


@pytest.mark.parametrize(
    ("line", "name"),
    [
        ("Epoch 3/9 - 1.2s - loss: 0.5 - acc: 0.8 - val_loss: 0.7", "val_loss"),
        ("{'epoch': 1.0, 'learning_rate': 0.001, 'grad_norm': 3.5}", "grad_norm"),
        ("9%|# | [00:01<00:09, lr=0.01, train/reward=-2.5]", "train/reward"),
        ("[remote-fleet] loss=1.0", None),
        ("Python 3.12.1 started at 12:30:01 on 10.0.0.1", None),
    ],
)
def test_the_likeliest_metric_is_taken_from_the_log(line, name):
    assert next(iter(metrics.names_in([line])), None) == name


def test_lines_are_told_apart_by_letters_and_lie_where_their_values_say():
    rising = chart.Series([(1, 0.0), (50, 9.0)], *chart.PENS[0])
    falling = chart.Series([(1, 9.0), (25, math.nan), (50, 0.0)], *chart.PENS[1])
    chart.draw(page := Page(60), [rising, falling], height=11)
    top, *_, bottom, axis = text_of(page)
    assert len(page.lines) == 11
    assert top.lstrip().startswith("9┤") and top.endswith("A")
    assert bottom.lstrip().startswith("0┤") and bottom.endswith("B")
    assert axis.endswith(" 50")


@pytest.mark.parametrize(
    "values",
    [[0.5], [3, 3], [-1e299, 1e299], [1e-320, 1e299], [0, 5e-324], [math.inf, 1, -math.inf]],
)
@pytest.mark.parametrize(("width", "height"), [(20, 0), (80, 10)])
def test_any_numbers_can_be_drawn_at_any_size(values, width, height):
    line = chart.Series(list(enumerate(values, 1)), *chart.PENS[0])
    chart.draw(page := Page(width), [line], height)
    assert "A" in "".join(text_of(page))


def test_a_large_sweep_draws_its_extremes_and_the_selected_point_and_lists_all():
    scores = [
        Score(
            node="gpu1",
            session=f"sw-{number}",
            job_id=f"sw-{number}",
            state="succeeded",
            values={"seed": str(number)},
            text=str(number**2),
            history=[(1, 0.5), (2, number**2)],
        )
        for number in range(1, 201)
    ]
    node = SimpleNamespace(metric=lambda *_, history: Scores("loss", scores))
    plot = metrics.Plot(job("sw-7", "succeeded", queue=QueueInfo(sweep="sw")))
    plot.names_seen, plot.has_read = ["loss"], True
    plot.read(node)
    plot.draw(page := Page(80), 10)
    lines = text_of(page)
    assert lines[0].startswith("loss of 6 of the 200 points")
    legend = "\n".join(lines[:10])
    assert all(entry in legend for entry in ("A seed=1 1", "B seed=7 49", "F seed=200 40000"))
    assert "log scale" in legend
    assert sum(" succeeded " in line for line in lines) == 200
