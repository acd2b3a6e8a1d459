"""A turn that ended on an error: whether waiting can cure it, and for how long to wait."""

import re
import time

from node_agent.jobs.registry import Job
from node_agent.workers.agents import secrets
from node_agent.workers.agents.state import State

_FIRST_WAIT_SECONDS = 15
_LONGEST_WAIT_SECONDS = 900
# Clocks differ, and a time of day is given to the minute.
_AFTER_RESET_SECONDS = 2

_LIMITED = r"rate_limit|usage_limit|\b429\b"
_REFUSED = r"auth|billing|\b40[123]\b"
# Some providers answer 429 when the money has run out.
_UNPAID = (
    r"billing|insufficient[ _](balance|quota|credit|funds)|credit balance|recharge|余额不足|欠费"
)


def record(job: Job, state: State, kind: str, message: str) -> None:
    """Record the error that ended a turn.

    `kind` is the agent's own name for it. Only that, never the text, makes it a rate limit.
    """
    from node_agent.workers.agents import reset_times

    now = time.time()
    reset = reset_times.find(message, now)
    if not re.search(_LIMITED, kind):
        state.become("auth_failed" if re.search(_REFUSED, kind) else "idle")
    elif reset is None and re.search(_UNPAID, message, re.IGNORECASE):
        state.become("auth_failed")
    else:
        state.become("rate_limited")
        state.retry_at = retry_time(state.stalls, reset, now)
        state.stalls += 1
    state.error = secrets.fit_to_show(job, message or kind)


def retry_time(stalls: int, reset: float | None, now: float) -> float:
    import random  # Every spawn loads this module, and few workers get here.

    backoff = min(_FIRST_WAIT_SECONDS << min(stalls, 10), _LONGEST_WAIT_SECONDS)
    jittered = now + backoff * random.uniform(0.5, 1)
    if reset is None:
        return jittered
    # A provider whose reset times keep proving wrong is not asked more and more in vain.
    return max(reset + _AFTER_RESET_SECONDS, jittered if stalls else now)
