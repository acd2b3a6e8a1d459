"""The reply of `orca_status` with a metric, which stays small however large the sweep is."""

import math

from controller.mcp import compact
from controller.mcp.tool import with_failure
from node_agent.protocol.metrics import Scores


def compared(found: Scores, limit: int) -> object:
    """Keep `limit` scores. Either the lowest or the highest may be best, so both ends stay."""
    measured = [
        score for score in found.scores if score.number is not None and not math.isnan(score.number)
    ]
    if len(measured) > limit:
        shown = measured[: limit - limit // 2] + measured[len(measured) - limit // 2 :]
    else:
        shown = found.scores[:limit]
    reply = {
        "metric": found.metric,
        "scores": [compact.without_blanks(score) for score in shown],
        "left_out": len(found.scores) - len(shown),
        "failures": found.failures,
    }
    return with_failure(reply, found.failures[0].error()) if found.exit_code() else reply
