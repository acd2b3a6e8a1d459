"""The node verifies a finished worker by itself, and sends failures back if asked to."""

import psutil

from tests.support.waiting import wait_until

CHECK = "git rev-parse HEAD >> ~/runs; cat feature.py; grep -q good feature.py"
PAUSE = "echo $$ >> ~/began; until test -e ~/go; do sleep 0.05; done"
COMMIT = "git add feature.py && git commit -qm Feature"


def lines(path):
    return path.read_text().split() if path.exists() else []


def results(site):
    return [path.stem for job in site.jobs() for path in job.glob("verified/*.json")]


def test_each_commit_is_checked_once_with_nobody_connected(hire):
    worker = hire(verify_cmds=[CHECK])
    bad = worker.commit({"feature.py": "\x1b[31mstill bad\x1b[0m"})
    worker.report("done")
    wait_until(lambda: results(worker.site) == [bad])

    said = worker.pm.ctl("wait", "fix", code=2).stdout
    assert "failed its check" in said and "\n  still bad" in said
    assert worker.status().verify_output == "still bad"

    good = worker.commit({"feature.py": "good"})
    assert "done, 2 commits ahead, verified" in worker.pm.ctl("wait", "fix").stdout
    assert lines(worker.node.home / "runs") == [bad, good]


def test_an_ended_worker_is_checked_and_a_killed_check_is_taken_up_again(hire):
    site, client = (idle := hire("idle", "idle")).site, idle.client
    began, work = site.node.home / "began", f"echo good > feature.py && {COMMIT}"
    site.call(client, "fix", command=work, verify_cmds=[f"{PAUSE}; {CHECK}"])
    [shell] = wait_until(lambda: lines(began))
    found = client.status("fix").jobs[0]
    assert (found.state, found.checking, found.leftovers) == ("succeeded", True, [])
    assert "last seen checking" in site.pm.ctl("wait", "fix", "--timeout", 1, code=124).stdout

    psutil.Process(int(shell)).parent().parent().kill()
    wait_until(lambda: not psutil.pid_exists(int(shell)))
    site.node.write("go", "")

    assert "verified" in site.pm.ctl("wait", "fix").stdout
    assert len(lines(site.node.home / "runs")) == 1


def test_stop_and_cleanup_end_a_check(hire):
    workers = [hire(name, name, verify_cmds=[PAUSE]) for name in ("stopped", "cleaned")]
    for worker in workers:
        worker.commit({"feature.py": "good"})
        worker.report("done")
    began = worker.node.home / "began"
    wait_until(lambda: len(lines(began)) == 2)

    assert worker.cleanup(dry_run=True).state == "planned"
    worker.client.stop("stopped")
    assert worker.cleanup().state == "cleaned"

    wait_until(lambda: not any(psutil.pid_exists(int(pid)) for pid in lines(began)))
    assert [(one.status().checking, one.status().verified) for one in workers] == [
        (False, None)
    ] * 2
    assert len(lines(began)) == 2


def test_fix_rounds_need_a_verify_command(worker):
    refused = worker.site.refused(worker.client, "other", fix_rounds=1)
    assert "no --verify-cmd" in refused.message
