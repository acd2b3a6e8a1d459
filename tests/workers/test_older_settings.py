"""The settings and leases of the older dispatch scripts mean here what they mean there."""

import hashlib
import json

import msgspec
import pytest

from node_agent.protocol.config import QuotaRouting
from node_agent.protocol.errors import OrcaError
from node_agent.workers.admission.quota import Quota
from tests.support.orca_app import FakeOrcaApp

LEASES = ".git/orchestration/provider-leases"


def digest(name):
    return hashlib.sha256(name.encode()).hexdigest()[:20]


@pytest.mark.parametrize(
    "concurrency",
    [{"max_per_provider": 1, "per_backend": {"custom": 0}}, {"max_per_provider": 0}],
    ids=["per_backend", "max_per_provider"],
)
def test_an_empty_list_and_a_zero_mean_no_limit(site, local_client, concurrency):
    site.pm.configure("local", allowed_backends=[])
    site.configure_node(concurrency=concurrency)
    site.call(local_client, "a")
    words = ["--branch", "b", "--worker-backend", "custom", "--command", "sleep 600"]
    placed = site.pm.ctl("spawn", "b", "-n", "auto", *words, cwd=site.project)
    assert "no limit on leases" in placed.stderr
    probed = site.pm.ctl("probe", "-n", "local", cwd=site.project).stdout
    assert "backend:custom: 2 held, no limit" in probed


def test_only_claude_code_and_named_providers_need_a_quota_lane(tmp_path):
    routing = {"enabled": True, "lanes": {"plan": {"providers": ["backend:zcode"]}}}
    quota = Quota(msgspec.convert(routing, QuotaRouting), str(tmp_path))

    def verdict(provider):
        try:
            return quota.check(provider)
        except OrcaError as error:
            return error.code

    assert verdict("backend:codex") is verdict("backend:custom") is None
    assert verdict("backend:claude-code") == verdict("glm") == "provider_unknown_lane"
    assert verdict("backend:zcode") == "missing_summary"


def test_a_lease_in_an_orca_terminal_lasts_as_long_as_the_terminal(site, local_client):
    app = FakeOrcaApp(site.node, "orca-ide")
    app.set(tabs={"t": {}})
    site.configure_node(concurrency={"max_per_provider": 1})
    lease = {"state": "active", "provider": "backend:custom", "session": "old"}
    lease |= {"transport": "orca_terminal", "resource_handle": "term_0_t"}
    site.node.write(site.root / LEASES / "any" / "old.json", json.dumps(lease))
    assert "held (old)" in site.refused(local_client, "new").message
    app.set(running=False)
    assert "old: cannot be judged" in site.refused(local_client, "new").message
    app.restart()
    assert site.call(local_client, "new").state == "running"


def test_a_provider_keeps_its_letters_and_the_directory_of_release_0_1_counts(site, local_client):
    name = "智谱 glm"
    site.pm.write(site.pm.config_dir / f"{name}.settings.json", '{"env": {"A": "b"}}')
    site.configure_node(concurrency={"max_per_provider": 1})
    earlier = site.root / LEASES / f"---glm-{digest(name)}"
    for written in ("half a le", json.dumps({"state": "?", "provider": name, "session": "old"})):
        left = site.pm.write(earlier / "old.json", written)
        assert site.refused(local_client, "a", api_provider=name).exit_code == 4
    left.unlink()

    site.call(local_client, "a", api_provider=name, command="true")
    (lease,) = site.lease_files()
    assert lease.parent.name == f"智谱-glm-{digest(name)}"
    lease.rename(earlier / lease.name)
    local_client.wait("a")
    local_client.cleanup("a", local_project=str(site.project))
    assert site.lease_files() == []
