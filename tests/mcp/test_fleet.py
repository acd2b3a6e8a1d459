"""One server for several nodes: `host` is optional, and the allow-list holds everywhere."""

from tests.support.workers import IDLE, Site


def test_work_is_placed_found_and_awaited_on_any_node(sandbox, local, project, connect):
    other = sandbox.add_node("other", relay=True)
    session = connect(cwd=project)
    assert session.fail("orca_run", command="true")["error"]["hint"] == "Pass host: local, other."
    session.call("orca_launch", host="other", session="far", command="echo far away")
    placed = session.call("orca_launch", host="auto", session="any", command="true")
    assert placed["notes"][-1].startswith(f"chose {placed['node']}: ")
    Site(local, local, project)
    worker = {"session": "near", "backend": "custom", "command": IDLE}
    spawned = session.call("orca_spawn", host="local", **worker)
    assert spawned["next"]["arguments"] == {"host": "local", "sessions": ["near"]}

    waited = session.call("orca_wait", sessions=["near", "far"], any_one=True)["jobs"]
    assert [(job["node"], job["outcome"]) for job in waited] == [
        ("other", "done"),
        ("local", "pending"),
    ]
    assert session.call("orca_status", session="absent")["jobs"] == []
    assert "far away" in session.call("orca_logs", session="far")["lines"]
    refusal = session.fail("orca_cleanup", session="near")["error"]
    assert "force_with_reason" in refusal["hint"] and "orca-ctl" not in refusal["hint"]

    # The ledger knows the worker's node, which this server must not reach.
    local.set_env(REMOTE_FLEET_HOSTS="other")
    limited = connect(cwd=project)
    assert {job["node"] for job in limited.call("orca_status", detail="full")["jobs"]} == {"other"}
    assert (
        limited.call("orca_launch", host="auto", session="two", command="true")["node"] == "other"
    )
    assert limited.fail("orca_stop", session="near")["error"]["code"] == "NO_SUCH_SESSION"
    for again in ({"host": "auto"}, {"resume": True}):
        refusal = limited.fail("orca_spawn", **worker, **again)["error"]
        assert refusal["message"] == "'local' is not in REMOTE_FLEET_HOSTS"

    other.relay.refusing = True
    other.relay.cut()
    status = session.call("orca_status")
    assert [node.get("status") for node in status["nodes"]] == [None, "unreachable"]
    assert {("far", "other"), ("near", "local")} < {
        (j["session"], j["node"]) for j in status["jobs"]
    }
    assert status["next"]["tool"] == "orca_wait"
    assert limited.fail("orca_status")["error"]["code"] == "REMOTE_NODE_UNREACHABLE"
