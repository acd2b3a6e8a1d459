"""The retry loop and its pauses, on a clock that only sleeping moves."""

from itertools import islice
from types import SimpleNamespace

import pytest

from controller.link import retry
from node_agent.protocol.errors import UNREACHABLE, USAGE, OrcaError


@pytest.fixture
def slept(monkeypatch):
    pauses = []
    monkeypatch.setattr(retry, "time", SimpleNamespace(monotonic=lambda: sum(pauses)))
    return pauses


def failing(*errors):
    pending = list(errors)

    def attempt():
        if pending:
            raise pending.pop(0)
        return "answer"

    return attempt


def test_only_the_chosen_failures_are_retried_and_only_while_pauses_last(slept):
    down, last, seen = UNREACHABLE("down"), UNREACHABLE("still down"), []
    options = {"when": UNREACHABLE.matches, "on_retry": seen.append, "sleep": slept.append}

    assert retry.retry(failing(down, down), [0, 2], **options) == "answer"
    with pytest.raises(OrcaError, match="still down"):
        retry.retry(failing(down, last), [3], **options)
    with pytest.raises(OrcaError, match="typo"):
        retry.retry(failing(USAGE("typo")), [4], **options)

    assert (slept, seen) == ([0, 2, 3], [down] * 3)


def test_pauses_grow_to_their_limit_and_start_again_after_a_reset(slept):
    pauses = retry.Backoff(1, 5)
    assert list(islice(pauses, 5)) == pytest.approx([1, 2, 4, 5, 5], rel=0.25)
    pauses.reset()
    assert next(pauses) == pytest.approx(1, rel=0.25)


def test_the_last_try_is_made_at_the_deadline(slept):
    attempt = failing(*[UNREACHABLE("down")] * 100)
    with pytest.raises(OrcaError):
        retry.retry(
            attempt, retry.Backoff(1, 5, seconds=30), when=UNREACHABLE.matches, sleep=slept.append
        )
    assert sum(slept) == pytest.approx(30)
