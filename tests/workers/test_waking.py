"""A message to a resting worker passes the gates that a spawn does."""

import json
from pathlib import Path

import pytest

from tests.support.workers import IDLE

NO_QUOTA = {
    "enabled": True,
    "summary_path": "summary.json",
    "freshness_minutes": 1e9,
    "lanes": {"main": {"providers": ["backend:custom"]}},
}


def rewrite(path, **changes):
    path.write_text(json.dumps(json.loads(path.read_text()) | changes))


@pytest.mark.parametrize(
    ("gate", "said"),
    [
        ("memory", "GiB available"),
        ("quota", "1% left"),
        ("active_session_cap", "agent sessions"),
        ("max_workers", "max_workers is 1"),
    ],
)
def test_a_resting_worker_stays_at_rest_while_a_gate_is_shut(site, gate, said):
    resting = site.spawn("resting", command="exec cat > typed")
    site.spawn("busy", command=IDLE)
    (job,) = [job for job in site.jobs() if job.name == resting["job_id"]]
    Path(resting["status_file"]).write_text('{"status": "done"}')
    rewrite(job / "agent.json", activity="idle")  # As the hooks of a real agent would.
    if gate == "memory":
        rewrite(job / "worker.json", memory_budget=1 << 60)
    elif gate == "quota":
        summary = {"generated_at": "2026-01-01T00:00Z", "lanes": {"main": {"remaining_percent": 1}}}
        site.node.write(site.node.config_dir / "summary.json", json.dumps(summary))
        site.configure_node(quota_aware_routing=NO_QUOTA)
    else:
        site.pm.configure(site.node.name, **{gate: 1})

    where = ("-n", site.node.name)
    refused = site.pm.ctl("send", "resting", "More.", *where, code=None)
    assert said in refused.stderr
    assert refused.returncode != 0
    assert "--queue" not in refused.stderr
    assert (Path(resting["worktree"]) / "typed").read_text() == ""
    site.pm.ctl("send", "busy", "It has its slot already.", *where)
