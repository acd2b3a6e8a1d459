"""Hand over a sweep and ten tasks, end every controller, and later find it all done."""

import json

import psutil

from tests.support import agent_workers, repositories
from tests.support.agent_workers import committing, reporting
from tests.support.model_server import ModelServer, Say
from tests.support.nvidia_smi import FakeGpus
from tests.support.waiting import wait_until
from tests.support.workers import Site

BACKEND = "claude-code"
TASKS = [f"task{number}" for number in range(10)]
AFTER_GO = "until test -e ~/go; do sleep 0.05; done"
# `mkdir` fails if another point has the same GPU.
POINT = (
    "mkdir gpu$CUDA_VISIBLE_DEVICES && echo {lr}/{seed} >> points && rmdir gpu$CUDA_VISIBLE_DEVICES"
)
CHECK = 'git rev-parse HEAD >> ~/checked; test -e "$(git symbolic-ref HEAD | sed s/.*batch-//)"'


def finishing(name):
    return [*committing(BACKEND, name), reporting(BACKEND, "done"), Say("Done.")]


def kill_processes_of(machine):
    """Kill what still runs with this machine's home, such as an ssh master."""
    for process in psutil.process_iter(["environ"]):
        if (process.info["environ"] or {}).get("HOME") == str(machine.home):
            process.kill()


def test_everything_runs_once_and_is_checked_with_no_controller(sandbox, pm, project):
    node = sandbox.add_node(max_workers=10)
    site = Site(pm, node, project, repositories.clone(pm, project, node))
    site.configure_node(concurrency={"max_per_provider": 3, "worker_memory_bytes": 0})
    FakeGpus(node, 2)
    queue = node.home / ".local/state/orca/hosts" / node.name / "queue"
    with ModelServer() as model:
        agent_workers.equip(node, model, BACKEND)
        for name in TASKS:
            pm.write(f"tasks/{name}.md", f"Make the file of {name}.")
            # The first gets it wrong, and needs a fix round.
            mistake = finishing("wrong") if name == TASKS[0] else []
            model.script(f"the file of {name}", *mistake, *finishing(name))
        pm.ctl("launch", "gate", "--", AFTER_GO)
        lists = ("--each", "lr=1,2,3", "--each", "seed=a,b,c,d")
        pm.ctl("launch", "sw", "--gpus", 1, "--after", "gate", *lists, "--", POINT)
        pm.ctl("launch", "report", "--after", "sw-*", "--", "wc -l < points >> report")
        agent = ("--worker-backend", BACKEND, "--api-provider", "scripted", "--trust-worktree")
        checks = ("--verify-cmd", CHECK, "--fix-rounds", 2, "--after", "gate")
        pm.ctl("spawn", "batch", "--tasks", pm.home / "tasks", *agent, *checks, cwd=project)
        pm.start("orca-ctl", "wait", "report", "batch-*")

        kill_processes_of(pm)
        node.write("go", "")
        at_work = []

        def is_over():
            states = (
                json.loads(path.read_text()) for path in queue.parent.glob("jobs/*/agent.json")
            )
            at_work.append(sum(state["activity"] in ("starting", "working") for state in states))
            return not any((queue / "open").iterdir())

        wait_until(is_over, "the queue to empty", 280)

    points = (node.home / "points").read_text().split()
    assert sorted(points) == [f"{lr}/{seed}" for lr in "123" for seed in "abcd"]
    assert (node.home / "report").read_text().split() == ["12"]
    assert 1 < max(at_work) <= 3
    assert len(site.jobs()) == 1 + 12 + 1 + 10
    checked = (node.home / "checked").read_text().split()
    assert len(checked) == len(set(checked)) == 11
    workers = [one["job"] for one in pm.ctl_json("wait", "batch-*")["jobs"]]
    assert {one["session"]: (one["verified"], one["fix_rounds_used"]) for one in workers} == {
        f"batch-{name}": (True, int(name == TASKS[0])) for name in TASKS
    }
