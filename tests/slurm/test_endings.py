"""The ways in which a job ends on a real Slurm, and what is said while Slurm does not answer."""

import re
import time
from contextlib import suppress

import psutil

from tests.support.slurm_jobs import on_cluster
from tests.support.waiting import wait_until


def test_stop_and_the_time_limit_give_the_whole_grace_period(sandbox, pm):
    """Meanwhile, three waiters share one look at squeue in 30 s."""
    with on_cluster(sandbox, KillWait=1) as jobs:
        pm.ctl("config", "set", "-n", "hpc", "slurm.grace_seconds", "15")
        jobs.launch_trainer("long", 4, sbatch="--time=1")
        jobs.launch_trainer("short", 12, time_limit="5s")
        jobs.launch_trainer("stopped", 4)
        two_steps = "srun python3 trainer.py step 4 | tee out; srun echo too-late >> ran"
        jobs.launch("steps", two_steps, sbatch="--nodes=2")
        jobs.await_runs("long", "stopped", "step", "step")
        assert jobs.client.stop("steps").state == "stopped"
        assert (jobs.home / "step.saved").exists() and "too-late" not in jobs.ran()
        assert (jobs.home / "step.terms").read_text() == "TERM\n" * 2
        stopped = jobs.client.stop("stopped", grace_seconds=30)
        assert (stopped.state, stopped.program_exit_code) == ("stopped", 0)
        assert (stopped.was_running, stopped.sigkilled_pgids) == (True, [])
        assert stopped.processes_ended >= 1

        jobs.status("long")
        began, looks = time.monotonic(), len(jobs.cluster.calls("squeue"))
        waiters = [pm.start("orca-ctl", "wait", "long", "short", "-n", "hpc") for _ in range(3)]
        assert [waiter.wait(150) for waiter in waiters] == [2, 2, 2]
        assert len(jobs.cluster.calls("squeue")) - looks <= 1 + (time.monotonic() - began) // 30

        for name in ("long", "short", "stopped"):
            assert (jobs.home / f"{name}.saved").exists()
            assert (jobs.home / f"{name}.terms").read_text() == "TERM\n"
        for job in map(jobs.status, ("long", "short")):
            assert (job.state, job.slurm.ended_by) == ("stopped", "time_limit")
            assert job.needs_you.reason == "time_limit"
        assert jobs.status("stopped").slurm.ended_by is None


def test_a_requeue_keeps_the_log_and_uses_no_retry(sandbox, pm):
    # A requeued job pends until its old credential has expired.
    auth = f"socket={sandbox.root}/slurm/munge.socket,cred_expire=10"
    with on_cluster(sandbox, AuthInfo=auth) as jobs:
        jobs.launch_trainer("train", retries=1)
        jobs.launch("report", after="train")
        jobs.await_runs("train")
        follower = pm.start("orca-ctl", "logs", "train", "-n", "hpc", "--follow")
        assert b"started_at" in follower.stdout.readline()
        jobs.cluster.run("scontrol", "requeue", 1)
        requeued = jobs.await_status("train", lambda job: job.slurm.reason == "BeginTime")
        assert (requeued.state, requeued.slurm.job_id, requeued.needs_you) == ("queued", "1", None)

        jobs.await_runs("train", "train")
        jobs.release("train")
        assert jobs.wait("train", "report") == {"train": "done", "report": "done"}
        for log in (jobs.log("train"), follower.stdout.read().decode()):
            assert re.findall("^run .*", log, re.MULTILINE) == ["run 0", "run 1"]
        latest, first = jobs.client.status("train").jobs
        assert (latest.queue.attempt, latest.queue.retries_left) == (2, 1)
        assert (first.state, first.slurm.ended_by) == ("stopped", "requeue")


def test_a_job_whose_node_died_runs_again_with_nobody_connected(sandbox):
    auth = f"socket={sandbox.root}/slurm/munge.socket,cred_expire=10"
    with on_cluster(sandbox, AuthInfo=auth) as jobs:
        cluster = jobs.cluster
        jobs.launch_trainer("train")
        jobs.await_runs("train")
        node = jobs.status("train").slurm.node
        down = ("update", f"NodeName={node}", "State=DOWN", "Reason=test")
        kill_unnoticed(cluster.processes_on(node), lambda: cluster.run("scontrol", *down))
        jobs.release("train")

        # Meanwhile, a job that cannot even start our code says why.
        cluster.wrap("sbatch", 'sed "s,^exec [^ ]*,exec /no/python," | "$real" "$@"')
        jobs.launch("broken")
        jobs.await_runs("train", "train")
        assert jobs.wait("train") == {"train": "done"}
        assert jobs.client.status("train").jobs[1].slurm.ended_by == "node_failure"
        assert "/no/python" in jobs.await_status("broken", lambda job: job.needs_you).note


def test_the_ways_that_slurm_ends_a_job_are_told_apart(sandbox):
    settings = {
        "PreemptType": "preempt/partition_prio",
        "PreemptMode": "CANCEL",
        "PartitionName": "urgent Nodes=ALL PriorityTier=9",
        "JobAcctGatherType": "jobacct_gather/linux",
        "JobAcctGatherParams": "OverMemoryKill",
        "JobAcctGatherFrequency": "task=2",
    }
    with on_cluster(sandbox, **settings) as jobs:
        cluster = jobs.cluster
        hog = "python3 -c 'import time; kept = b\"x\" * (300 << 20); time.sleep(150)'"
        jobs.launch("hog", hog, memory="200M", sbatch="--nodelist=c2")
        jobs.launch_trainer("cancelled", 1, retries=1, sbatch="--nodelist=c2")
        jobs.launch_trainer("stranded", sbatch=["--nodelist=c2", "--no-requeue"])
        jobs.launch_trainer("preempted", cpus=4, sbatch="--nodelist=c1")
        jobs.launch("tidy", after_any="stranded")
        jobs.await_runs("cancelled", "stranded", "preempted")

        cluster.run("scancel", 2)
        cluster.run("sbatch", "-p", "urgent", "-w", "c1", "-o", "/dev/null", "--wrap", "true")
        assert jobs.wait("cancelled") == {"cancelled": "stopped"}
        jobs.await_status("hog", lambda job: job.state == "failed")
        assert (jobs.home / "cancelled.terms").read_text() == "TERM\n"
        assert (jobs.home / "cancelled.saved").exists()

        down = ("update", "NodeName=c2", "State=DOWN", "Reason=test")
        kill_unnoticed(cluster.processes_on("c2"), lambda: cluster.run("scontrol", *down))
        ended = {
            name: jobs.await_status(name, lambda job: job.state in ("failed", "stopped"))
            for name in ("hog", "cancelled", "stranded", "preempted")
        }
        assert {name: (job.state, job.slurm.ended_by) for name, job in ended.items()} == {
            "hog": ("failed", "out_of_memory"),
            "cancelled": ("stopped", "cancellation"),
            "stranded": ("failed", "node_failure"),
            "preempted": ("failed", "preemption"),
        }
        assert ended["stranded"].needs_you.message == "its compute node failed"
        assert jobs.wait("tidy") == {"tidy": "done"} and jobs.ran().count("cancelled") == 1


def test_while_the_controller_is_down_nothing_is_taken_for_ended(sandbox):
    with on_cluster(sandbox, MessageTimeout=2) as jobs:
        for name in ("goes-on", "ends", "stopped"):
            jobs.launch_trainer(name)
        jobs.launch("next", after="ends")
        jobs.launch("unwanted", after="goes-on")
        jobs.launch("held", sbatch="--hold")
        jobs.await_runs("goes-on", "ends", "stopped")
        jobs.cluster.stop_controller()

        for job in (jobs.fresh_status("goes-on"), jobs.status("next")):
            assert job.state == "unknown" and "Unable to contact slurm controller" in job.note
        assert jobs.status("held").queue.reason is None
        assert jobs.client.wait(["goes-on"], timeout_seconds=1).timed_out
        jobs.release("ends")
        assert jobs.wait("ends") == {"ends": "done"}
        assert jobs.client.stop("stopped").state == "stopped"
        assert jobs.client.stop("unwanted").state == "stopped"

        jobs.cluster.start_controller()
        assert jobs.fresh_status("goes-on").state == "running"
        assert jobs.wait("next") == {"next": "done"}
        jobs.client.stop("held")
        jobs.release("goes-on")
        jobs.await_idle_cluster()
        wait_until(lambda: jobs.status("goes-on").state == "succeeded")
        assert "unwanted" not in jobs.ran()


def test_a_job_that_left_no_record_is_asked_of_sacct_once_squeue_has_forgotten_it(sandbox):
    """sacct is a stand-in, since the cluster keeps no accounts."""
    with on_cluster(sandbox) as jobs:
        for name in ("accounted", "lost"):
            jobs.launch_trainer(name, sbatch="--nodelist=c1")
        jobs.await_runs("accounted", "lost")
        name = jobs.cluster.run("squeue", "-h", "-j", 1, "-o", "%j")
        kill_unnoticed(jobs.cluster.processes_on("c1"))
        jobs.await_idle_cluster()
        jobs.cluster.wrap("squeue", "true")
        jobs.cluster.wrap("sacct", f"echo '1|OUT_OF_MEMORY|{name}'; echo '2|TIMEOUT|a-reused-id'")
        accounted, lost = jobs.fresh_status("accounted"), jobs.status("lost")
        assert (accounted.state, accounted.slurm.ended_by) == ("failed", "out_of_memory")
        assert (lost.state, lost.slurm.ended_by, lost.exit_code) == ("orphaned", None, None)


def kill_unnoticed(processes, meanwhile=lambda: None):
    """Freeze the processes before killing them, so that none sees another die and records it."""
    for process in processes:
        with suppress(psutil.NoSuchProcess):
            process.suspend()
    meanwhile()
    for process in processes:
        with suppress(psutil.NoSuchProcess):
            process.kill()
