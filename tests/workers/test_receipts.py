"""Every refusal of a receipt, and that a receipt is good once and widens nothing."""

import json
import os
import time

import pytest

from node_agent.protocol.dispatch import Spawn
from node_agent.protocol.errors import OrcaError
from node_agent.protocol.receipts import RECEIPT_SCHEMA, Receipts
from node_agent.protocol.repos import Repo
from node_agent.protocol.spawn_options import SpawnOptions
from node_agent.system.config.policy import Rules
from node_agent.system.store import host
from node_agent.workers.admission import names, receipts
from tests.support.machines import OPEN_POLICY
from tests.support.workers import IDLE


def receipt(issued=0, expires=120, **changes):
    now = int(time.time())
    fields = {
        "schema": RECEIPT_SCHEMA,
        "node": "local",
        "pm_harness": "claude-code",
        "pm_harness_chain": ["claude-code"],
        "worker_backend": "custom",
        "branch": "fix",
        "session": "fix",
        "issued_at_epoch": now + issued,
        "expires_at_epoch": now + expires,
        "nonce": os.urandom(32).hex(),
    }
    return json.dumps({**fields, **changes}).encode()


@pytest.fixture
def present(pm):
    """Presents a receipt, and gives the code that refuses it, or None."""

    def consume(presented):
        rules = Rules(str(pm.config_dir), "local")
        try:
            receipts.consume(presented, rules, backend="custom", branch="fix", session="fix")
        except OrcaError as error:
            assert error.exit_code == 64
            assert error.hint
            return error.code.removeprefix("REMOTE_RECEIPT_")
        return None

    with pm.in_process():
        host.identity.cache_clear()
        names.remember("local")
        yield consume
    host.identity.cache_clear()


REFUSALS = [
    ("SCHEMA_MISMATCH", {"schema": "something.else.v1"}),
    ("SCHEMA_MISMATCH", {"expires_at_epoch": "soon"}),
    ("ALREADY_CONSUMED", {"consumed_at_epoch": 1}),
    ("EXPIRED", {"issued": -200, "expires": -100}),
    ("INVALID_WINDOW", {"issued": 60, "expires": 30}),
    ("INVALID_WINDOW", {"issued": 1000, "expires": 1100}),
    ("INVALID_WINDOW", {"expires": 10**30}),
    ("TTL_EXCEEDS_POLICY", {"expires": 301}),
    ("NODE_MISMATCH", {"node": "gpu2"}),
    ("WORKER_BACKEND_MISMATCH", {"worker_backend": "codex"}),
    ("BRANCH_MISMATCH", {"branch": "main"}),
    ("SESSION_MISMATCH", {"session": "other"}),
    ("CHAIN_INVALID", {"pm_harness_chain": []}),
    ("CHAIN_INVALID", {"pm_harness_chain": ["codex", "claude-code"]}),
    ("CHAIN_INVALID", {"pm_harness_chain": ["claude-code", "custom"]}),
    ("NONCE_INVALID", {"nonce": "../" * 21 + "a"}),
    ("NONCE_INVALID", {"nonce": "abc"}),
]


def test_each_refusal_has_its_code_and_uses_nothing_up(pm, present):
    assert [(present(receipt(**changes)), changes) for _, changes in REFUSALS] == REFUSALS
    assert present(b"\xff not JSON") == "SCHEMA_MISMATCH"
    pm.write(pm.policy_file, json.dumps({**OPEN_POLICY, "remote_dispatch": {"enabled": False}}))
    assert present(receipt()) == "POLICY_DISABLED"
    assert receipts.consumed(10).receipts == []


def test_a_fresh_copy_of_a_used_receipt_is_a_replay(present):
    nonce = os.urandom(32).hex()
    assert present(receipt(nonce=nonce, pm_harness_chain="claude, codex")) is None
    assert present(receipt(nonce=nonce, expires=200)) == "ALREADY_CONSUMED"


def test_of_32_processes_with_one_receipt_one_succeeds(present):
    presented = receipt()
    gate, opener = os.pipe()
    children = []
    for _ in range(32):
        if (pid := os.fork()) == 0:
            code = 2
            try:
                os.close(opener)
                os.read(gate, 1)
                code = {None: 0, "ALREADY_CONSUMED": 1}[present(presented)]
            finally:
                os._exit(code)
        children.append(pid)
    os.close(opener)
    os.close(gate)
    codes = sorted(os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]) for pid in children)
    assert codes == [0] + [1] * 31


def test_only_nonces_that_expired_long_ago_are_forgotten(present, monkeypatch):
    assert present(receipt()) is None
    assert receipts.prune() == []
    next_month = time.time() + 30 * 86400
    monkeypatch.setattr(time, "time", lambda: next_month)
    assert len(receipts.prune()) == 1
    assert receipts.consumed(10).receipts == []


def test_the_node_applies_its_own_policy_cap_and_name(pm, node, client, remote_site):
    site = remote_site
    stricter = {"hosts": {"terminal": ["custom"]}, "remote_dispatch": {"enabled": True}}
    node.write(node.policy_file, json.dumps({**OPEN_POLICY, **stricter}))
    error = site.refused(client, "fix")
    assert (error.code, error.exit_code) == ("POLICY_DENIED", 64)
    assert "the policy of gpu1" in error.message
    assert str(node.policy_file) in error.hint

    shorter = {"remote_dispatch": {"enabled": True, "max_ttl_seconds": 90}}
    node.write(node.policy_file, json.dumps({**OPEN_POLICY, **shorter}))
    error = site.refused(client, "fix", receipt_ttl_seconds=200)
    assert error.message == "the receipt lasts 200 s; gpu1 allows 90 s"
    site.assert_workers(0)
    site.call(client, "fix")
    newest = client._call(Receipts()).receipts[0]
    assert (newest.session, newest.expires_at_epoch - newest.issued_at_epoch) == ("fix", 90)

    pm.configure("gpu2", **json.loads(pm.config_file.read_text())["remote_nodes"]["gpu1"])
    pm.configure("gpu2", ssh_alias="gpu1")
    with pm.client("gpu2") as misdirected:
        error = site.refused(misdirected, "other")
    assert error.message == "the receipt is for gpu2, but this node is gpu1"


def test_a_receipt_excludes_an_asserted_harness(site, local_client):
    origin = site.pm.git(site.project, "remote", "get-url", "origin").removesuffix(".git")
    request = Spawn(
        operation_id="1",
        spawn_id="1",
        session="fix",
        options=SpawnOptions(branch="fix", backend="custom", command=IDLE),
        repo=Repo(origin, str(site.root), "main", site.pm.git(site.root, "rev-parse", "HEAD")),
        receipt=receipt(),
        pm_harness="claude-code",
    )
    with pytest.raises(OrcaError, match="--pm-harness") as raised:
        local_client._call(request)
    assert raised.value.exit_code == 64
    site.assert_workers(0)
