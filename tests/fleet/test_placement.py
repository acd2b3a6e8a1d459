"""`-n auto`, `--queue` and `--fallback-local`."""

import json
from datetime import datetime, timezone

import pytest

from tests.support.nvidia_smi import FakeGpus
from tests.support.workers import IDLE, Site


def words(session, *extra, node="auto", backend="custom"):
    command = ["--command", IDLE] if backend == "custom" else []
    chosen = ["--session", session, "--branch", session, "--worker-backend", backend]
    return ["spawn", "-n", node, *chosen, *command, *extra]


@pytest.fixture
def spawn(pm, project):
    def run(session, *extra, code=0, **choices):
        return pm.ctl(*words(session, *extra, **choices), "--json", cwd=project, code=code)

    return run


def unplug(node):
    node.relay.refusing = True
    node.relay.cut()


def test_auto_fills_the_roomiest_moves_on_and_queues(sandbox, local, project, spawn):
    small = Site(local, local, project)
    large = Site(local, sandbox.add_node("large", max_workers=9), project)
    small.configure_node(concurrency={"max_per_provider": 1})
    large.configure_node(concurrency={"max_per_provider": 20})

    first = spawn("one")
    assert first.json["placement"].startswith("chose large: custom has 20 of its 20 leases free")
    assert first.json["placement"] in first.stderr
    again = spawn("one").json
    assert (again["repeated"], again["job_id"]) == (True, first.json["job_id"])

    large.configure_project(setup_command="echo no disk; exit 1")
    second = spawn("two")
    assert second.json["node"] == "local"
    assert "passed over: " in second.stderr
    assert "no disk" in second.stderr

    local.configure("large", max_workers=1)
    full = spawn("three", "--fallback-local", "--queue", "1", code=4).json["error"]["message"]
    assert "1 of 1 leases held (two)" in full
    assert "max_workers is 1" in full
    assert full.endswith("(after 1 s in the queue)")

    queued = local.start("orca-ctl", *words("three", "--queue", "300"), cwd=project, text=True)
    assert queued.stderr.readline().startswith("queued for up to ")
    local.ctl("stop", "two")
    assert queued.communicate(timeout=120)[0].startswith("three spawned on local")
    large.assert_workers(1)


def test_auto_picks_the_provider_with_quota_and_a_repeat_keeps_it(local, project, spawn):
    local.add_program("claude", 'echo "$ANTHROPIC_AUTH_TOKEN" > ~/key; exit 0')
    keys = {"low": "ANTHROPIC_AUTH_TOKEN", "high": "ANTHROPIC_AUTH_TOKEN", "gpt": "OPENAI_API_KEY"}
    for name, variable in keys.items():
        local.write(
            local.config_dir / f"{name}.settings.json", json.dumps({"env": {variable: name}})
        )
    lanes = {name: {"providers": [name]} for name in keys}
    routing = {"enabled": True, "summary_path": str(local.home / "quota.json"), "lanes": lanes}
    Site(local, local, project).configure_node(quota_aware_routing=routing)

    def set_quota(**percents):
        said = {name: {"remaining_percent": n, "health": "ok"} for name, n in percents.items()}
        now = datetime.now(timezone.utc).isoformat()
        local.write("quota.json", json.dumps({"generated_at": now, "lanes": said}))

    set_quota(low=30, high=80, gpt=100)
    chosen = spawn("fix", backend="claude-code").json
    assert (chosen["provider"], "80% of quota left" in chosen["placement"]) == ("high", True)
    set_quota(low=30, high=5, gpt=100)
    assert spawn("fix", backend="claude-code").json["job_id"] == chosen["job_id"]
    assert spawn("next", backend="claude-code").json["provider"] == "low"
    refused = spawn("named", "--api-provider", "high", backend="claude-code", code=3)
    assert refused.json["error"]["code"] == "lane_below_stop_line"


def test_a_dead_node_is_left_out_and_only_it_allows_a_fallback(sandbox, local, project, spawn):
    far = sandbox.add_node("far", relay=True)
    Site(local, far, project)
    here = Site(local, local, project)
    local.configure("far", max_workers=0)
    spawn("fix", "--fallback-local", node="far", code=75)
    local.configure("far", max_workers=5)
    here.assert_workers(0)

    unplug(far)
    assert "leaves it out" not in spawn("fix", node="far", code=65).stderr
    fallen = spawn("fix", "--fallback-local", node="far").json
    assert (fallen["node"], fallen["remote_branch"]) == ("local", "node-local/fix")
    assert fallen["placement"].startswith("fell back to local: far: ")
    assert spawn("fix", "--fallback-local", node="far").json["repeated"]
    local.configure("local", enabled=False)
    gated = spawn("other", "--fallback-local", code=3)
    assert gated.json["error"]["code"] == "REMOTE_NODE_DISABLED"
    assert "warning: far was unreachable 3 times in a row" in gated.stderr

    far.relay.refusing = False
    assert "leaves it out" in spawn("other", code=65).stderr
    local.ctl("run", "-n", "far", "true")
    assert spawn("other").json["node"] == "far"


def test_an_uncertain_spawn_is_never_placed_again(sandbox, local, project, spawn):
    far = sandbox.add_node("far", relay=True, max_workers=9)
    there, here = Site(local, far, project), Site(local, local, project)
    far.run("mkfifo", "begun")
    there.configure_project(setup_command="echo > ~/begun; until [ -e ~/go ]; do sleep .1; done")
    there.configure_node(concurrency={"max_per_provider": 9})
    first = local.start("orca-ctl", *words("fix", "--fallback-local"), cwd=project)
    far.run("cat", "begun")
    unplug(far)
    assert first.wait(120) == 70
    spawn("fix", "--fallback-local", code=70)
    (listed,) = local.ctl_json("status")["jobs"]
    assert (listed["node"], listed["note"]) == ("far", "its spawn is uncertain in the ledger")

    far.write("go", "")
    far.relay.refusing = False
    there.configure_project(setup_command="true")
    assert spawn("fix", "--fallback-local").json["node"] == "far"
    there.assert_workers(1)
    here.assert_workers(0)


def test_launch_auto_goes_where_gpus_are_free(sandbox, local, node):
    FakeGpus(node, 3).add_process(0, pid=1)
    FakeGpus(local, 1)

    def launch(session, gpus, *extra):
        return ["launch", session, "-n", "auto", "--gpus", gpus, *extra, "--json", "--", IDLE]

    first = local.ctl(*launch("one", 2)).json
    assert (first["job"]["node"], first["job"]["gpus"]) == ("gpu1", ["GPU-1", "GPU-2"])
    assert first["placement"].startswith("chose gpu1: 2 of 3 GPUs free")
    assert local.ctl(*launch("one", 1), code=None).json.get("job", first["job"])["node"] == "gpu1"
    assert local.ctl(*launch("two", 1)).json["job"]["node"] == "local"
    local.ctl(*launch("many", 4, "--queue", 600), code=3)

    queued = local.start("orca-ctl", *launch("three", 2, "--queue", 300), text=True)
    assert "GPU 1: job one" in queued.stderr.readline()
    local.ctl("stop", "one")
    assert json.loads(queued.communicate(timeout=120)[0])["job"]["node"] == "gpu1"


def test_a_launch_whose_reply_was_lost_is_repeated_on_the_same_node(sandbox, local):
    far = sandbox.add_node("far", relay=True)
    FakeGpus(far, 2)
    FakeGpus(local, 1)
    command = ["launch", "once", "-n", "auto", "--gpus", 1, "--", "echo ran >> ~/runs"]
    # The second look at the GPUs is the launch's own.
    far.run("mkfifo", "begun")
    pause = "echo > ~/begun; until [ -e ~/go ]; do sleep .1; done"
    far.write("gpus/fault", f'echo >> ~/looks; [ "$(wc -l < ~/looks)" -ne 3 ] || {{ {pause}; }}')
    first = local.start("orca-ctl", *command)
    far.run("cat", "begun")
    unplug(far)
    far.write("go", "")
    assert first.wait(120) == 70
    local.ctl(*command, code=70)

    far.relay.refusing = False
    assert "on far" in local.ctl(*command).stdout
    local.ctl("wait", "once")
    assert (far.home / "runs").read_text() == "ran\n"
    assert not (local.home / "runs").exists()
