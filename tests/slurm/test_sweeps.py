"""Sweeps as arrays, dependencies and retries, on a real Slurm."""

from tests.support.slurm_jobs import on_cluster
from tests.support.waiting import wait_until

_POINT = """\
echo "sw-$seed" >> ~/ran
echo "on $SLURMD_NODENAME:$CUDA_VISIBLE_DEVICES loss: 0.$((9 - seed))"
until [ "$(wc -l < ~/ran)" -ge 4 ]; do sleep 0.2; done
[ "$seed" != 2 ] || ! mkdir failed-once
"""


def test_a_sweep_with_gpus_a_retry_and_a_dependant_needs_nobody_connected(sandbox, pm):
    with on_cluster(sandbox, MaxArraySize=3) as jobs:
        code = pm.write("project/point.sh", _POINT).parent
        sweep = jobs.launch(
            "sw", "sh point.sh", each={"seed": range(5)}, gpus=1, retries=1, code=code
        )
        assert (sweep.sweep.total, len(jobs.cluster.calls("sbatch"))) == (5, 2)
        jobs.launch("report", after="sw")
        jobs.client.close()

        jobs.await_runs("report")
        assert sorted(jobs.ran()[:-1]) == ["sw-0", "sw-1", "sw-2", "sw-2", "sw-3", "sw-4"]
        # Two arrays, the retry and the dependant: none was started early and submitted again.
        assert len(jobs.cluster.calls("sbatch")) == 4
    pm.ctl("wait", "sw", "report", "-n", "hpc")
    scores = pm.ctl_json("status", "sw", "-n", "hpc", "--metric", "loss")["scores"]
    assert [score["session"] for score in scores] == [f"sw-{n}" for n in (5, 4, 3, 2, 1)]
    logs = "".join(path.read_text() for path in (jobs.state / "logs").glob("sw-*.log"))
    assert all(f"on {node}:{gpu} " in logs for node in ("c1", "c2") for gpu in (0, 1))


def test_a_thousand_points_take_few_calls_and_only_ours_are_cancelled(sandbox):
    with on_cluster(sandbox, MaxArraySize=400) as jobs:
        cluster = jobs.cluster
        bystander = cluster.run("sbatch", "--parsable", "--hold", "-J", "sw", "--wrap", "true")
        jobs.launch("sw", each={"n": range(1000)}, sbatch="--hold")
        assert (len(cluster.calls("sbatch")), len(cluster.jobs())) == (3, 1001)

        point = jobs.status("sw-407")
        assert jobs.client.stop("sw-407").cancelled == 1
        assert (point.slurm.job_id, cluster.jobs().get("3_6", "CANCELLED")) == ("3_6", "CANCELLED")
        assert list(cluster.jobs().values()).count("PENDING") == 1000
        assert jobs.client.stop("sw").cancelled == 999
        assert [id for id, state in cluster.jobs().items() if state == "PENDING"] == [bystander]
        assert len(cluster.calls("scancel")) == 1 + 3
        assert jobs.status("sw").sweep.stopped == 1000


def test_a_sweep_past_the_users_limit_of_jobs_is_fed_as_points_end(sandbox):
    """The limit is a stand-in, since a real one needs accounting."""
    with on_cluster(sandbox) as jobs:
        jobs.cluster.wrap(
            "sbatch",
            'id=$("$real" --hold "$@") || exit\nbin=$(dirname "$real")\n'
            'if [ "$("$bin/squeue" -h -r | wc -l)" -gt 4 ]; then "$bin/scancel" "$id"\n'
            "echo 'sbatch: error: QOSMaxSubmitJobPerUserLimit' >&2; exit 1; fi\n"
            '"$bin/scontrol" release "$id"; echo "$id"',
        )
        jobs.launch("sw", "echo {n} >> ran", each={"n": range(7)})
        jobs.await_runs(*"0123456")
        assert jobs.wait("sw") == {"sw": "done"} and len(jobs.ran()) == 7


def test_failures_hold_what_follows_even_after_slurm_has_forgotten_them(sandbox, pm):
    with on_cluster(sandbox, MinJobAge=2) as jobs:
        jobs.launch("make", "until test -e go; do sleep 0.2; done; test -e fixed")
        jobs.launch("early", after="make")
        jobs.launch("tidy", after_any="make")
        jobs.launch("sw", "test -e fixed", each={"n": range(9)}, cpus=4, after="tidy")
        dropped = jobs.launch("dropped", sbatch="--hold").slurm.job_id
        jobs.cluster.run("scancel", dropped)
        jobs.node.write("go", "")
        assert jobs.wait("early", "tidy", "sw") == {
            "early": "blocked",
            "tidy": "done",
            "sw": "blocked",
        }
        assert "paused" in jobs.status("sw").needs_you.message

        wait_until(lambda: {"1", dropped}.isdisjoint(jobs.cluster.jobs()), "the purge", timeout=150)
        forgotten = jobs.fresh_status("make")
        assert (forgotten.state, forgotten.exit_code, forgotten.slurm.job_id) == ("failed", 1, "1")
        assert jobs.status("dropped").state == "stopped"
        late = jobs.launch("late", after="make")
        assert "orca-ctl retry make" in late.needs_you.message

        # Even when Slurm starts it, the job goes by our records.
        jobs.cluster.run("scontrol", "release", late.slurm.job_id)
        jobs.await_status("late", lambda job: job.slurm.job_id not in (None, late.slurm.job_id))
        assert jobs.ran() == ["tidy"]

        jobs.node.write("fixed", "")
        pm.ctl("retry", "make", "sw", "-n", "hpc")
        assert set(jobs.wait("early", "late", "sw").values()) == {"done"}


def test_a_dependant_submits_the_retry_that_an_outage_kept_from_slurm(sandbox):
    with on_cluster(sandbox) as jobs:
        outage = jobs.home / "outage"
        jobs.cluster.wrap(
            "sbatch",
            f'rm {outage} 2>/dev/null || exec "$real" "$@"\n'
            "echo 'Unable to contact slurm controller (connect failure)' >&2; exit 1",
        )
        fails_once = "until test -e go; do sleep 0.2; done; ! mkdir failed-once"
        jobs.launch("train", fails_once, retries=1)
        jobs.launch("report", after="train")
        jobs.client.close()
        outage.touch()
        jobs.node.write("go", "")
        jobs.await_runs("report")
        assert not outage.exists()


def test_stopping_a_sweep_lets_its_running_points_save(sandbox):
    with on_cluster(sandbox, KillWait=1) as jobs:
        jobs.launch("sw", "python3 trainer.py p{n} 3", each={"n": range(4)}, cpus=4)
        jobs.launch("report", after="sw")
        jobs.await_runs("p0", "p1")
        stopped = jobs.client.stop("sw")
        assert (stopped.state, stopped.cancelled) == ("stopped", 2)
        assert sorted(path.name for path in jobs.home.glob("*.saved")) == ["p0.saved", "p1.saved"]
        assert jobs.wait("report") == {"report": "blocked"}
        jobs.client.stop("report")
        jobs.await_idle_cluster()
        assert len(jobs.ran()) == 2
