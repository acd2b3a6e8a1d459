import json
import os
import shutil
import time
from pathlib import Path

from tests.support.workers import Site


def age(jobs, job, days):
    for path, moment in ((job.log_path, 1), (jobs.directory(job) / "exit.json", 0)):
        os.utime(path, (time.time() - days * 86400 - moment,) * 2)


def ended(jobs, session, days_ago, **options):
    job = jobs.launch(session, "echo result", **options)
    jobs.await_state(session, "succeeded")
    age(jobs, job, days_ago)
    return job


def gc(machine, *flags):
    return [item["path"] for item in machine.ctl_json("gc", *flags)["items"]]


def test_gc_shows_then_removes_old_state_but_no_log_that_the_user_placed(jobs):
    old = ended(jobs, "old", 40)
    placed = ended(jobs, "placed", 40, log_path="my.log")
    reused = ended(jobs, "reused", 40)
    ended(jobs, "recent", 1)
    jobs.launch("adds", "echo more; sleep 600", log_path=reused.log_path, append_log=True)
    expected = [old.log_path, *(str(jobs.directory(job)) for job in (old, placed, reused))]

    assert gc(jobs.machine) == expected
    assert all(map(os.path.exists, expected))
    assert gc(jobs.machine, "--execute") == expected

    assert sorted(job.session for job in jobs.client.status().jobs) == ["adds", "recent"]
    assert not list(jobs.home.glob(".local/state/**/old-*"))
    assert "result" in jobs.log(placed) and (jobs.home / "my.log.orca/meta.json").exists()
    assert "result" in jobs.log(reused)
    assert gc(jobs.machine, "--execute") == []


def test_gc_keeps_a_worker_until_it_is_cleaned_up(pm, local, project):
    Site(pm, local, project).spawn("fix")
    pm.ctl("stop", "fix")
    assert gc(pm, "--older-than", "0") == []
    pm.ctl("cleanup", "fix", cwd=project)
    assert any("/jobs/fix-" in path for path in gc(pm, "--older-than", "0"))


def test_a_build_stays_while_a_process_or_any_host_has_a_use_for_it(jobs):
    root = jobs.home / ".local/share/orca-fleet"
    (ours,) = (root / "builds").iterdir()
    (launchers,) = (root / "launchers").iterdir()
    for name in ("unused", "held", "busy-elsewhere", "wanted-elsewhere", "pending"):
        (root / "builds" / name).mkdir()
        (launchers / name).write_text(f"exec python {root}/builds/{name}/site-packages/boot.py")
    (root / "launchers/other").mkdir()
    shutil.copy(launchers / "wanted-elsewhere", root / "launchers/other/current")
    record = jobs.record(ended(jobs, "model", 0), "job")
    jobs.machine.write(
        jobs.state_dir.with_name("other") / "jobs/far-20260101T000000Z-00000000/job.json",
        json.dumps({**record, "build_directory": f"{root}/builds/busy-elsewhere"}),
    )
    (root / "launchers/cluster:hpc").mkdir()
    for name in ("unused", "pending"):
        shutil.copy(launchers / name, root / "launchers/cluster:hpc")
    queue, batch = ".local/state/orca/clusters/hpc/queue", "far-20260101T000000Z-00000000"
    jobs.machine.write(f"{queue}/open/{batch}", "")
    pending = {"version": 99, "build_directory": f"{root}/builds/pending"}
    jobs.machine.write(f"{queue}/batches/far/{batch}/batch.json", json.dumps(pending))
    hold = "import fcntl, sys; fcntl.flock(f := open('in-use', 'w'), 1); print(flush=True); input()"
    holder = jobs.machine.start("python3", "-c", hold, cwd=root / "builds/held")
    holder.stdout.readline()

    assert [Path(path).name for path in gc(jobs.machine, "--execute")] == ["unused"]
    left = {path.name for path in (root / "builds").iterdir()}
    assert left == {ours.name, "held", "busy-elsewhere", "wanted-elsewhere", "pending"}
    assert os.listdir(root / "launchers/cluster:hpc") == ["pending"]
    assert not (launchers / "unused").exists()
