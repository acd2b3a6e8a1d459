"""Events and notifications of a cluster's jobs, while no command runs on the login node."""

import json

from tests.support.events import events, kinds
from tests.support.slurm_jobs import on_cluster
from tests.support.waiting import wait_until


def test_every_end_is_notified_once_even_if_the_job_could_not_write_it(sandbox, pm):
    with on_cluster(sandbox) as jobs:
        cluster, told = jobs.cluster, jobs.node.write("told", "")
        pm.ctl("config", "set", "-n", "hpc", "notify_command", "sleep 0.5; cat >> ~/told")
        jobs.launch_trainer("killed", sbatch=["--nodelist=c2", "--exclusive"])
        jobs.await_runs("killed")
        jobs.launch_trainer("good")
        jobs.launch("bad", "until [ -e good.go ]; do sleep 0.2; done; exit 3")
        jobs.launch("held", after=["bad"])
        cancelled = jobs.launch("cancelled", sbatch=["--begin=now+1hour"]).slurm.job_id
        jobs.await_runs("good")
    cluster.run("scancel", cancelled)
    doomed = cluster.processes_on("c2")
    for signal in ("suspend", "kill"):  # So that none outlives another, and records its end.
        for process in doomed:
            getattr(process, signal)()
    jobs.release("good")

    def only_held_and_its_watcher_are_left():
        states = list(cluster.jobs().values())
        return "RUNNING" not in states and states.count("PENDING") == 2

    wait_until(only_held_and_its_watcher_are_left)
    sent = map(json.loads, told.read_text().splitlines())
    assert sorted((event["node"], event["session"], event["kind"]) for event in sent) == [
        ("hpc", "bad", "failed"),
        ("hpc", "cancelled", "stopped"),
        ("hpc", "good", "done"),
        ("hpc", "held", "needs_you"),
        ("hpc", "killed", "failed"),
    ]
    found = events(pm)
    assert kinds(found, "good") == ["queued", "started", "done"]
    assert kinds(found, "cancelled") == ["queued", "stopped"]
