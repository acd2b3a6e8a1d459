"""One job on a real Slurm: its options, its output, and submitting it exactly once."""

import pytest

from controller import OrcaError
from tests.support.slurm_jobs import on_cluster
from tests.support.waiting import wait_until


def test_a_launch_becomes_a_batch_job_that_keeps_secrets_from_slurm(sandbox, pm):
    with on_cluster(sandbox) as jobs:
        jobs.node.write(".profile", "export LOGIN_KEY=k3y SQUEUE_PARTITION=none\n", append=True)
        pm.ctl("config", "set", "-n", "hpc", "slurm.partition", "short")
        said = pm.ctl(
            *("launch", "train", "-n", "hpc", "--gpus", "2", "--cpus", "3", "--memory", "1G"),
            *("--time-limit", "5m", "--sbatch", "--hold", "--env", "TOKEN=s3cret", "--"),
            'echo "$SLURM_CPUS_PER_TASK $CUDA_VISIBLE_DEVICES ${TOKEN#s} ${LOGIN_KEY#k}"; exit 3',
        ).stdout
        assert "train queued on hpc" in said and "pending in Slurm" in said
        (jobs.state / "site.json").unlink()  # It is only a cache.
        pending = jobs.status("train")
        assert (pending.state, pending.slurm.job_id) == ("queued", "1")
        assert pending.slurm.reason in ("JobHeldUser", "JobHeldAdmin")
        shown = jobs.cluster.run("scontrol", "show", "job", 1).split()
        assert {"Partition=short", "TimeLimit=00:05:00", "MinMemoryNode=1G"} <= set(shown)
        stored = [path for path in (jobs.cluster.directory / "state").rglob("*") if path.is_file()]
        assert any(path.name == "environment" for path in stored)
        assert not [path for path in stored if b"s3cret" in path.read_bytes()]
        assert not [path for path in stored if b"k3y" in path.read_bytes()]
        assert pm.ctl("logs", "train", "-n", "hpc").stdout == ""

        follower = pm.start("orca-ctl", "logs", "train", "-n", "hpc", "--follow")
        assert b"train has not started yet" in follower.stderr.readline()
        jobs.cluster.run("scontrol", "release", 1)
        assert b"\n3 0,1 3cret 3y\n" in follower.communicate(timeout=60)[0]
        ended = jobs.status("train")
        assert (ended.state, ended.exit_code, ended.gpus) == ("failed", 3, ["0", "1"])
        assert (ended.slurm.job_id, ended.slurm.node in ("c1", "c2")) == ("1", True)
        jobs.await_idle_cluster()
        assert not list(jobs.state.rglob("secrets.json"))
        roles = {word for process in sandbox.processes() for word in process.cmdline()}
        assert roles.isdisjoint({"advance", "supervise", "tmux"})


def test_a_refusal_is_in_sbatchs_words_and_leaves_nothing(sandbox):
    with on_cluster(sandbox, MaxArraySize=3) as jobs:
        with pytest.raises(OrcaError, match=r"SLURM_REFUSED.*invalid partition specified: nope"):
            jobs.launch("train", sbatch="--partition=nope", env={"TOKEN": "s3cret"})
        with pytest.raises(OrcaError, match=r"SLURM_REFUSED.*sbatch: error"):
            jobs.launch("train", gpus=3)
        # The first array starts at once, and must not run.
        once = f'mkdir {jobs.home}/once 2>/dev/null && exec "$real" "$@"'
        jobs.cluster.wrap("sbatch", f"{once}; sleep 1; echo 'sbatch: error: no more' >&2; exit 1")
        with pytest.raises(OrcaError, match="no more"):
            jobs.launch("sw", each={"n": range(5)})
        jobs.await_idle_cluster()
        assert jobs.ran() == [] and jobs.client.status().jobs == []
        assert not list((jobs.state / "queue").glob("*/*"))


def test_a_launch_replaces_the_nodes_defaults_and_a_watcher_needs_none(sandbox, pm):
    with on_cluster(sandbox) as jobs:
        defaults = '["--mem-per-cpu", "100M", "--gres=gpu:1"]'
        pm.ctl("config", "set", "-n", "hpc", "slurm.sbatch", defaults)
        pm.ctl("config", "set", "-n", "hpc", "notify_command", "true")
        jobs.launch("own", gpus=0, memory="1G", sbatch="--hold")
        jobs.cluster.wrap("sbatch", 'case "$*" in *--gres*) exec "$real" "$@";; esac; exit 1')
        jobs.launch("where-all-need-a-gpu", sbatch="--hold")
        assert jobs.cluster.run("squeue", "-h", "--sort=i", "-o", "%m %b").splitlines() == [
            *("1G N/A", "256M N/A"),
            *("100M gres:gpu:1", "100M gres:gpu:1"),
        ]


def test_a_job_that_slurm_will_never_start_needs_you(sandbox):
    with on_cluster(sandbox) as jobs:
        jobs.launch("never", time_limit="1h", sbatch="--partition=short")
        job = jobs.await_status("never", lambda job: job.needs_you)
        assert job.state == "queued" and "will not start it (Partition" in job.needs_you.message
        assert jobs.wait("never") == {"never": "blocked"}

        # Slurm can give that reason for a job that another of its partitions will take.
        jobs.cluster.wrap("squeue", '"$real" "$@" | sed s/short/short,main/')
        job = jobs.fresh_status("never")
        assert job.slurm.reason.startswith("Partition") and not job.needs_you


def test_a_job_runs_once_whatever_becomes_of_sbatchs_reply(sandbox):
    with on_cluster(sandbox, MessageTimeout=2) as jobs:
        timed_out = "echo 'sbatch: error: Socket timed out on send/recv operation' >&2; exit 1"
        jobs.cluster.wrap("sbatch", f'"$real" "$@" >/dev/null; {timed_out}')
        assert jobs.launch("lost").slurm.job_id == "1"
        jobs.cluster.wrap("sbatch", '"$real" "$@" >/dev/null; echo "wrapper broke" >&2; exit 2')
        assert jobs.launch("garbled").slurm.job_id == "2"
        assert len(jobs.cluster.calls("sbatch")) == 2

        jobs.cluster.wrap(
            "sbatch", 'script=$(cat); for _ in 1 2; do echo "$script" | "$real" "$@"; done'
        )
        jobs.launch_trainer("twice")
        jobs.await_runs("twice")
        wait_until(lambda: list(jobs.cluster.jobs().values()).count("COMPLETED") == 3)
        assert jobs.fresh_status("twice").state == "running"
        jobs.release("twice")
        assert set(jobs.wait("lost", "garbled", "twice").values()) == {"done"}

        # The node's own process dies, once before sbatch has acted and once after.
        for name, script in (("before", "kill -9 $PPID"), ("after", '"$real" "$@"; kill -9 $PPID')):
            jobs.cluster.wrap("sbatch", script)
            with pytest.raises(OrcaError, match="REPLY_LOST"):
                jobs.launch(name)
            jobs.cluster.wrap("sbatch")
            assert jobs.wait(name) == {name: "done"}

        with jobs.cluster.frozen_controller():
            with pytest.raises(OrcaError, match="LAUNCH_UNCERTAIN"):
                jobs.launch("frozen")
            assert jobs.status("frozen").state == "unknown"
        assert jobs.client.launch("frozen", "echo frozen >> ran").repeated
        assert jobs.wait("frozen") == {"frozen": "done"}
        jobs.await_idle_cluster()
        assert sorted(jobs.ran()) == ["after", "before", "frozen", "garbled", "lost", "twice"]
