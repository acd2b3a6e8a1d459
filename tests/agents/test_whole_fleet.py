"""The real agents as a fleet, steered through orca-ctl alone."""

import json
import threading

from tests.support import agent_workers, repositories
from tests.support.agent_workers import NODE_KEY, PROVIDER, committing, needing_approval, reporting
from tests.support.model_server import Refuse, Say
from tests.support.waiting import wait_until


def spawn_words(session, backend):
    chosen = ["--session", session, "--branch", session, "--worker-backend", backend]
    return ["spawn", "-n", "auto", *chosen, "--trust-worktree", "--prompt", f"the task {session}"]


def finishing(backend, name):
    return [*committing(backend, name), reporting(backend, "done"), Say(f"{name} is there.")]


def outcomes(reply):
    return {job["session"]: job["outcome"] for job in reply["jobs"]}


def test_three_nodes_from_placement_to_cleanup(sandbox, pm, project, model):
    nodes = {name: sandbox.add_node(name, max_workers=1) for name in ("one", "two", "three")}
    for node in nodes.values():
        agent_workers.equip(node, model, "claude-code", "codex", key=f"{NODE_KEY}-{node.name}")
    pm.ctl("provision", "-n", ",".join(nodes), cwd=project)

    def wait(*arguments, code=0):
        return pm.ctl_json("wait", *arguments, "--timeout", 120, code=code)

    def status(session):
        return pm.ctl_json("status", session)["jobs"][0]

    thought, healed = threading.Event(), threading.Event()
    asking = needing_approval("claude-code", 'python3 -c \'open("allowed", "w")\'')
    scripts = {
        "asks": model.script("the task asks", asking, *finishing("claude-code", "asked")),
        "slow": model.script("the task slow", *finishing("codex", "first")),
        "limited": model.script(
            "the task limited", Refuse(429, until=healed), *finishing("claude-code", "healed")
        ),
    }
    scripts["slow"].hold_until(thought)
    backends = {"asks": "claude-code", "slow": "codex", "limited": "claude-code"}
    placed = {s: pm.ctl_json(*spawn_words(s, b), cwd=project) for s, b in backends.items()}
    homes = {session: worker["node"] for session, worker in placed.items()}
    assert sorted(homes.values()) == sorted(nodes)
    assert {worker["provider"] for worker in placed.values()} == {PROVIDER}

    # With its sshd gone, no controller can have a part in the recovery.
    wait_until(lambda: status("limited")["activity"] == "rate_limited", "the 429")
    dropped = nodes[homes["limited"]]
    dropped.stop_sshd()
    healed.set()
    fleet = pm.ctl_json("status")
    assert [n["node"] for n in fleet["nodes"] if n["status"] == "unreachable"] == [dropped.name]
    states = {job["session"]: job["state"] for job in fleet["jobs"]}
    assert states == {"asks": "running", "slow": "running", "limited": "unknown"}
    patient = pm.start("orca-ctl", "wait", "limited", text=True)
    assert "trying again until it is back" in patient.stderr.readline()

    first = wait(*backends, "--any", code=2)
    assert outcomes(first) == {"asks": "needs_input", "slow": "pending", "limited": "pending"}
    assert 'open("allowed"' in first["jobs"][0]["job"]["question"]
    wait_until(lambda: status("asks")["screen"], "the dialog's screen")
    pm.ctl("send", "asks", "Yes, go on.", code=1)
    pm.ctl("send", "asks", "--keys", "Enter")
    assert outcomes(wait("slow", "asks", "--any")) == {"asks": "done", "slow": "pending"}

    (row,) = (line for line in pm.ctl("status").stdout.splitlines() if " slow " in line)
    assert (row.split()[2], row.split()[-2:]) == ("working", ["+0", "thinking"])
    thought.set()
    wait("slow")
    reviewed = threading.Event()
    scripts["slow"].add(*finishing("codex", "second"))
    scripts["slow"].hold_until(reviewed)
    assert pm.ctl_json("send", "slow", "Add a second file.")["confirmed"]
    pm.ctl("wait", "slow", "--timeout", 0, code=124)
    pm.ctl("cleanup", "slow", code=1)
    reviewed.set()

    scripts["limited"].wait_until_played(timeout=240)
    assert patient.poll() is None
    dropped.start_sshd()
    assert patient.communicate(timeout=120)[0].startswith(f"limited on {dropped.name}: done, 1 c")
    assert outcomes(wait(*backends)) == dict.fromkeys(backends, "done")

    rescued = {}
    for session, home in homes.items():
        assert {request.key for request in scripts[session].requests} == {f"{NODE_KEY}-{home}"}
        pm.ctl("collect", session)
        pm.git(project, "merge", "--no-edit", f"node-{home}/{session}")
        rescued[session] = [ref["ref"] for ref in pm.ctl_json("cleanup", session)["rescue_refs"]]
    merged = pm.git(project, "ls-files").split()
    assert merged == ["README.md", "asked", "first", "healed", "second"]
    assert (rescued["slow"], rescued["limited"]) == ([], [])
    pm.git(project, "cat-file", "-e", f"{rescued['asks'][-1]}:allowed")
    for node in nodes.values():
        assert node.tmux("list-sessions", code=None) == ""
        assert list(node.home.glob("orca/project.worktrees/*/.git")) == []
    assert list(project.glob(".git/orchestration/remote-dispatches/*/*.json")) == []


def test_eight_tasks_flow_through_four_slots(sandbox, pm, project, model):
    node = sandbox.add_node(max_workers=4)
    repositories.clone(pm, project, node)
    agent_workers.equip(node, model, "codex")
    limit = {"concurrency": {"max_per_provider": 4}}
    node.write(node.config_dir / "orchestration-personal.json", json.dumps(limit))
    sessions, go = [f"t{number}" for number in range(8)], threading.Event()
    scripts = [model.script(f"the task {s}", reporting("codex", "done")) for s in sessions]
    for script in scripts:
        script.hold_until(go)

    def start(session):
        words = [*spawn_words(session, "codex"), "--queue", 300]
        return pm.start("orca-ctl", *words, cwd=project, text=True)

    assert [spawn.wait(240) for spawn in [*map(start, sessions[:4])]] == [0] * 4
    queued = [*map(start, sessions[4:])]
    assert all(spawn.stderr.readline().startswith("queued for up to") for spawn in queued)
    go.set()
    assert [spawn.wait(300) for spawn in queued] == [0] * 4
    pm.ctl("wait", *sessions, "--timeout", 120)
    jobs = pm.ctl_json("status")["jobs"]
    assert [(job["state"], job["holds_slot"]) for job in jobs] == [("running", False)] * 8
    probed = pm.ctl_json("probe", cwd=project)
    assert probed["active_sessions"] == probed["hand_started_sessions"]
