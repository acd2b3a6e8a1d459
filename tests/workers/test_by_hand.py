"""`orca-node spawn` by hand, as the older dispatch scripts call their own spawn on the node."""

import json
import os
import stat
import time

from node_agent.protocol.receipts import RECEIPT_SCHEMA
from tests.support.machines import OPEN_POLICY
from tests.support.workers import IDLE


def issue(site, session):
    """Leave a receipt on the node as the scripts do."""
    now = int(time.time())
    receipt = {
        "schema": RECEIPT_SCHEMA,
        "node": site.node.name,
        "pm_harness": "claude-code",
        "pm_harness_chain": ["claude-code"],
        "worker_backend": "custom",
        "branch": f"node-{site.node.name}/{session}",
        "session": session,
        "issued_at_epoch": now,
        "expires_at_epoch": now + 120,
        "nonce": os.urandom(32).hex(),
        "consumed_at_epoch": None,
    }
    return site.node.write(f"inbox/{session}.json", json.dumps(receipt))


def spawn(site, session, receipt, code=0):
    words = ["--project", site.root, "--branch", f"node-{site.node.name}/{session}"]
    words += ["--base-ref", "origin/main", "--session", session, "--worker-backend", "custom"]
    words += ["--remote-dispatch-receipt", receipt, "--command", IDLE, "--json"]
    return site.node.orca_node("spawn", *words, code=code).json


def test_a_receipt_in_a_file_is_good_for_its_own_spawn_and_once(remote_site):
    receipt = issue(remote_site, "fix")
    copy = remote_site.node.write("copy.json", receipt.read_text())
    refused = spawn(remote_site, "other", receipt, code=64)
    assert refused["error"]["code"] == "REMOTE_RECEIPT_BRANCH_MISMATCH"
    assert json.loads(receipt.read_text())["consumed_at_epoch"] is None

    assert spawn(remote_site, "fix", receipt)["remote_branch"] == "node-gpu1/fix"
    assert json.loads(receipt.read_text())["consumed_at_epoch"]
    assert stat.S_IMODE(receipt.stat().st_mode) == 0o400
    remote_site.pm.ctl("cleanup", "fix", "--force-with-reason", "over", cwd=remote_site.project)
    replayed = spawn(remote_site, "fix", copy, code=64)
    assert replayed["error"]["code"] == "REMOTE_RECEIPT_ALREADY_CONSUMED"


def test_the_limits_and_the_policy_under_skill_root_apply(remote_site):
    pm, node = remote_site.pm, remote_site.node
    limits = {"concurrency": {"max_per_provider": 1}}
    node.write("skill/config/orchestration-personal.json", json.dumps(limits))
    closed = {**OPEN_POLICY, "hosts": {"claude-code": ["codex"]}}
    policy = node.write("skill/config/harness-backend-policy.json", json.dumps(closed))
    pm.configure("gpu1", skill_root="~/skill")
    pm.ctl("status", "-n", "gpu1")

    def attempt(session, code):
        return spawn(remote_site, session, issue(remote_site, session), code)

    assert str(policy) in attempt("a", 64)["error"]["hint"]
    policy.unlink()
    attempt("b", 0)
    assert attempt("c", 4)["error"]["code"] == "PROVIDER_LEASES_TAKEN"
    pm.configure("gpu1", skill_root=None)
    pm.ctl("status", "-n", "gpu1")
    attempt("d", 0)
