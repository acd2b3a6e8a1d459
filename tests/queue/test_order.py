"""Seeded queues of priorities, dependencies and sweeps, against the rule as the manual gives it."""

import random
from dataclasses import dataclass

import pytest


@dataclass
class Submission:
    session: str
    priority: int
    after: list[str]
    points: list[str]


def random_submissions(chance):
    made = []
    for number in range(8):
        session = f"{chance.choice('abc')}{number}"
        after = [earlier.session for earlier in made if chance.random() < 0.15]
        points = [f"{session}-1", f"{session}-2"] if chance.random() < 0.25 else [session]
        made.append(Submission(session, chance.choice([-1, 0, 0, 0, 1, 1000]), after, points))
    return made


def order_on_one_slot(submissions):
    """Of what has all its dependencies met: the highest priority, and then the first to arrive."""
    waiting, ended, order = list(submissions), set(), []
    while waiting:
        ready = [one for one in waiting if ended.issuperset(one.after)]
        chosen = max(ready, key=lambda one: one.priority)
        waiting.remove(chosen)
        ended.add(chosen.session)
        order += chosen.points
    return order


@pytest.mark.parametrize("seed", range(3))
def test_entries_start_by_priority_and_then_arrival_once_they_may(queue, seed):
    submissions = random_submissions(random.Random(seed))
    queue.set_max_jobs(1)
    queue.add_blocker("gate")
    for one in submissions:
        each = {"n": ["1", "2"]} if len(one.points) > 1 else {}
        name = f"{one.session}-{{n}}" if each else one.session
        options = {"priority": one.priority, "after": one.after, "each": each}
        queue.add(one.session, f"echo {name} >> ran", **options)
    queue.release("gate")
    assert set(queue.wait(*(one.session for one in submissions)).values()) == {"done"}
    assert queue.ran() == ["gate", *order_on_one_slot(submissions)]
