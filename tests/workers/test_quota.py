"""Quota lanes, judged from the summary that another tool writes."""

import json
import time
from datetime import datetime, timedelta, timezone

import msgspec
import pytest

from node_agent.protocol.config import QuotaRouting
from node_agent.protocol.errors import OrcaError
from node_agent.workers.admission.quota import Quota, epoch

ROUTING = {
    "enabled": True,
    "summary_path": "summary.json",
    "lanes": {
        "plan": {"type": "fuel", "providers": ["glm", "backend:custom"], "concurrency_cap": 1},
        "pool": {"type": "reservoir", "providers": ["free"]},
    },
}


def summary(minutes_old=0, **lanes):
    written = datetime.now(timezone.utc) - timedelta(minutes=minutes_old)
    return json.dumps({"generated_at": written.isoformat(), "lanes": lanes})


@pytest.mark.parametrize(
    ("provider", "written", "expected"),
    [
        ("other", summary, "provider_unknown_lane"),
        ("glm", None, "missing_summary"),
        ("glm", lambda: '{"generated_at": "2026', "unreadable_summary"),
        ("glm", lambda: '{"generated_at": "noon"}', "unreadable_summary"),
        ("glm", lambda: summary(31, plan={"remaining_percent": 90}), "stale_summary"),
        ("glm", lambda: summary(-480, plan={"remaining_percent": 90}), "stale_summary"),
        (
            "glm",
            lambda: summary(plan={"remaining_percent": 90, "health": "down"}),
            "lane_unhealthy",
        ),
        ("glm", summary, "lane_no_signal"),
        (
            "glm",
            lambda: summary(plan={"remaining_percent": None, "health": "ok"}),
            "lane_no_signal",
        ),
        ("glm", lambda: summary(plan={"remaining_percent": 250}), "lane_no_signal"),
        ("glm", lambda: summary(plan={"remaining_percent": 15}), "lane_below_stop_line"),
        ("glm", lambda: summary(29, plan={"remaining_percent": 15.5}), 15.5),
        ("free", lambda: summary(pool={"remaining_percent": 90}), "lane_no_signal"),
        ("free", lambda: summary(pool={"health": "ok", "remaining_percent": 0}), None),
    ],
)
def test_a_lane_admits_or_says_why_not(tmp_path, provider, written, expected):
    if written:
        (tmp_path / "summary.json").write_text(written())
    try:
        found = Quota(msgspec.convert(ROUTING, QuotaRouting), str(tmp_path)).check(provider)
    except OrcaError as error:
        assert error.exit_code == 3
        found = error.code
    assert found == expected


def test_times_are_read_in_their_zone_or_else_the_local_one():
    assert epoch("2026-01-01T00:00:00Z") == epoch("2026-01-01T08:00:00.1234567+0800") == 1767225600
    assert epoch("2026-01-01 09:30:00") == time.mktime((2026, 1, 1, 9, 30, 0, 0, 0, -1))


def test_a_spawn_needs_quota_and_room_in_its_lane(site, local_client):
    pm = site.pm
    site.configure_node(quota_aware_routing=ROUTING)
    pm.write(pm.config_dir / "glm.settings.json", '{"env": {"ANTHROPIC_AUTH_TOKEN": "x"}}')
    low = summary(plan={"remaining_percent": 9, "resets_at": "18:00"})
    pm.write(pm.config_dir / "summary.json", low)
    error = site.refused(local_client, "a")
    assert error.message == "lane plan has 9% left, and stops at 15%"
    assert "wait until 18:00" in error.hint

    pm.write(pm.config_dir / "summary.json", summary(plan={"remaining_percent": 60}))
    site.call(local_client, "a")
    error = site.refused(local_client, "b", api_provider="glm")
    assert (error.exit_code, error.message) == (4, "lane plan on local has 1 of 1 leases held (a)")
    (room,) = (room for room in local_client.leases().providers if room.provider == "glm")
    assert (room.held, room.remaining_percent, room.refusal.code) == (0, 60, error.code)
