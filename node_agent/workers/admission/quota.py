"""Quota lanes: a provider admits workers only while a fresh summary says that it has quota left."""

import os
import re
import time
from functools import cached_property

from msgspec import Struct

from node_agent.protocol import dispatch
from node_agent.protocol.config import Lane, QuotaRouting
from node_agent.protocol.errors import OrcaError
from node_agent.protocol.quota import (
    BELOW_STOP_LINE,
    LANE_NO_SIGNAL,
    LANE_UNHEALTHY,
    MISSING_SUMMARY,
    STALE_SUMMARY,
    UNKNOWN_LANE,
    UNREADABLE_SUMMARY,
)
from node_agent.system.config import user_json

_REFRESH = "Run the tool that writes the summary on the node, or turn quota_aware_routing off."


class _Signal(Struct):
    remaining_percent: float | None = None
    resets_at: str | float | None = None
    health: str | None = None


class _Summary(Struct):
    generated_at: str
    lanes: dict[str, _Signal] = {}


class Quota:
    def __init__(self, routing: QuotaRouting, config_dir: str) -> None:
        self._routing = routing
        self._path = os.path.join(config_dir, os.path.expanduser(routing.summary_path or ""))
        self.lanes = routing.lanes if routing.enabled else {}

    def lanes_of(self, provider: str) -> dict[str, Lane]:
        return {name: lane for name, lane in self.lanes.items() if provider in lane.providers}

    def check(self, provider: str) -> float | None:
        """Raise if the provider is not usable. Return the percent left, where that is metered."""
        if not self._routing.enabled:
            return None
        lanes = self.lanes_of(provider)
        if not lanes:
            if _needs_no_lane(provider):
                return None
            raise UNKNOWN_LANE(
                f"no quota lane has {provider}; the lanes are {', '.join(self.lanes) or 'none'}",
                "Add it to quota_aware_routing.lanes.<lane>.providers in the node's config.",
            )
        remaining = [self._check_lane(name, lane) for name, lane in lanes.items()]
        return min((percent for percent in remaining if percent is not None), default=None)

    def _check_lane(self, name: str, lane: Lane) -> float | None:
        signal = self._summary.lanes.get(name, _Signal())
        health = signal.health and signal.health.strip().lower()
        if health not in (None, "ok"):
            raise LANE_UNHEALTHY(
                f"the health of lane {name} is {signal.health!r} in {self._path}, not 'ok'",
                "Use a provider of another lane, or wait until it recovers.",
            )
        if lane.type == "reservoir" and health:
            return None
        remaining = signal.remaining_percent
        if lane.type == "reservoir" or remaining is None or not 0 <= remaining <= 100:
            wanted = "health" if lane.type == "reservoir" else "remaining_percent from 0 to 100"
            raise LANE_NO_SIGNAL(f"{self._path} has no {wanted} for {name}", _REFRESH)
        if remaining <= self._routing.stop_line_percent:
            raise BELOW_STOP_LINE(
                f"lane {name} has {remaining:g}% left, and stops at "
                f"{self._routing.stop_line_percent:g}%",
                f"Use a provider of another lane, wait until {signal.resets_at or 'it resets'}, "
                "or lower quota_aware_routing.stop_line_percent with `orca-ctl config set`.",
                remaining_percent=remaining,
            )
        return remaining

    @cached_property
    def _summary(self) -> _Summary:
        if not self._routing.summary_path:
            raise MISSING_SUMMARY("quota_aware_routing has no summary_path", "Set it.")
        try:
            summary = user_json.read(self._path, _Summary)
        except OrcaError as error:
            raise UNREADABLE_SUMMARY(error.message, _REFRESH) from error
        if summary is None:
            raise MISSING_SUMMARY(f"there is no quota summary at {self._path}", _REFRESH)
        try:
            minutes = (time.time() - epoch(summary.generated_at)) / 60
        except (ValueError, OverflowError) as error:
            raise UNREADABLE_SUMMARY(
                f"{self._path}: generated_at: {summary.generated_at!r} is not an ISO time", _REFRESH
            ) from error
        if abs(minutes) > self._routing.freshness_minutes:
            raise STALE_SUMMARY(
                f"{self._path} is dated {abs(minutes):.0f} minutes "
                f"{'ago' if minutes > 0 else 'ahead'}; the limit is "
                f"{self._routing.freshness_minutes:g}",
                _REFRESH,
            )
        return summary


def _needs_no_lane(provider: str) -> bool:
    """Return whether this is a backend's own login, except Claude Code's, which needs a lane."""
    is_a_login = provider.startswith(dispatch.provider_of("", None))
    return is_a_login and provider != dispatch.provider_of("claude-code", None)


def epoch(iso: str) -> float:
    """Convert an ISO time, which is local if it has no zone, to epoch seconds."""
    from datetime import datetime

    # Python 3.10 reads neither `Z`, `+0800`, nor most lengths of fraction.
    text = re.sub(r"[.,]\d+", "", iso.strip().upper()).replace("Z", "+00:00")
    return datetime.fromisoformat(re.sub(r"([+-]\d\d)(\d\d)\Z", r"\1:\2", text)).timestamp()
