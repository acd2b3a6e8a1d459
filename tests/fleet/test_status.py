"""`status` over several nodes, and finding a session's node."""

import json

from tests.support.waiting import wait_until


def launch(pm, session, node, command="sleep 600"):
    return pm.ctl_json("launch", session, "-n", node, "--", command)["job"]


def states(reply):
    return {(job["node"], job["session"]): job["state"] for job in reply["jobs"]}


def test_a_dead_node_keeps_its_last_known_jobs_and_hides_no_other(sandbox, local):
    far = sandbox.add_node("far", relay=True)
    launch(local, "here", "local")
    launch(local, "there", "far")
    assert states(local.ctl_json("status")) == {
        ("local", "here"): "running",
        ("far", "there"): "running",
    }

    far.relay.refusing = True
    far.relay.cut()
    reply = local.ctl_json("status")
    assert [(node["node"], node["status"]) for node in reply["nodes"]] == [
        ("local", "ok"),
        ("far", "unreachable"),
    ]
    assert states(reply) == {("local", "here"): "running", ("far", "there"): "unknown"}
    table = local.ctl("status").stdout.splitlines()
    assert table[1].startswith("far is unreachable (last seen ")
    assert table[4].split()[:4] == ["!", "there", "far", "unknown"]

    alone = local.ctl("status", "-n", "far", "--json", code=65)
    assert alone.stderr.startswith("REMOTE_NODE_DOWN")
    assert alone.json["error"]["code"] == "REMOTE_NODE_UNREACHABLE"
    assert states(alone.json) == {("far", "there"): "unknown"}
    assert "far" in local.ctl("stop", "there", code=65).stderr
    assert "no node that answered" in local.ctl("stop", "typo", code=65).stderr
    assert local.ctl_json("stop", "here")["node"] == "local"


def test_a_session_needs_a_node_only_where_it_lives_on_two(sandbox, local, node):
    launch(local, "train", "local")
    launch(local, "train", "gpu1")
    assert "train is on local and on gpu1" in local.ctl("stop", "train", code=64).stderr
    local.ctl("stop", "train", "-n", "local")
    assert local.ctl_json("stop", "train")["node"] == "gpu1"
    assert "NO_SUCH_SESSION" in local.ctl("stop", "tra", code=1).stderr
    assert "NO_SUCH_SESSION" in local.ctl("status", "tra", code=1).stderr


def test_a_job_is_listed_once_across_two_names_and_a_shared_home(sandbox, pm, node):
    sandbox.add_node("gpu2", home=node.home)
    pm.configure("again", ssh_alias="gpu1")
    launch(pm, "one", "gpu1")
    launch(pm, "two", "gpu2")
    theirs = "old-20260101T000000Z-0123abcd"
    log = f"{node.home}/old.log"
    record = {
        "job_id": theirs,
        "session": "old",
        "workdir": str(node.home),
        "log_path": log,
        "status_path": f"{log}.remote-fleet-status.json",
        "started_at": "2026-01-01T00:00:00+00:00",
        "command_sha256": "0" * 64,
        "registered": True,
    }
    node.write(f".local/state/remote-fleet/jobs/{theirs}.json", json.dumps(record))
    second = sandbox.nodes[1]
    second.tmux("new-session", "-d", "-s", "old", "sleep 600")
    second.tmux("set-option", "-t", "old", "@remote_fleet_job_id", theirs)

    reply = pm.ctl_json("status")
    assert len(reply["jobs"]) == 3
    assert states(reply) == dict.fromkeys(
        [("gpu1", "one"), ("gpu2", "two"), ("gpu2", "old")], "running"
    )
    assert [node["same_as"] for node in reply["nodes"]] == [None, None, "gpu1"]
    assert pm.ctl_json("stop", "one")["node"] == "gpu1"


def test_with_no_nodes_it_says_how_to_get_one(pm):
    assert pm.ctl_json("status") == {"nodes": [], "jobs": []}
    assert "provision" in pm.ctl("status").stderr


def test_a_session_in_detail(local):
    launch(local, "train", "local", r"printf 'step 120/500 \033[31m[bold]x\n'; exec sleep 600")
    wait_until(lambda: "24%" in local.ctl("status", "train").stdout)
    shown = local.ctl("status", "--session", "train").stdout
    assert shown.startswith("train on local: running, up ")
    assert "  output    step 120/500 [bold]x\n" in shown


def test_watch_keeps_up_and_keeps_its_columns_in_a_narrow_terminal(local):
    long_name = "a-sweep-over-the-learning-rate-and-the-batch-size-number-17"
    launch(local, long_name, "local", "until [ -e go ]; do sleep .1; done; echo No memory; exit 3")
    launch(local, "later", "local")
    watch = "orca-ctl status --watch --interval 0.2"
    local.tmux("new-session", "-d", "-s", "own", "-x", 80, "-y", 24, watch)

    def screen():
        return local.tmux("capture-pane", "-p", "-t", "own")

    wait_until(lambda: screen().startswith("2 under way"))
    local.write("go", "")
    shown = wait_until(lambda: "No memory" in (text := screen()) and "needs you" in text and text)
    header, name, rest, later = shown.splitlines()[2:6]
    assert name == f"!  {long_name}"
    assert header.index("STATE") == rest.index("failed (3)  ") == later.index("running  ")
