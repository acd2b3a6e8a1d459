"""`land`, from the worker's commits to the user's checkout. test_merging.py has git's details."""

import pytest

from controller import Fleet, OrcaError
from controller.repository.snapshot_base import SNAPSHOT_TRAILER
from controller.repository.target_branch import TargetBranch
from node_agent.system.tools.git import Checkout
from tests.repos.conftest import Worker
from tests.support import repositories
from tests.support import repository_traits as traits
from tests.support.waiting import wait_until
from tests.support.workers import Site

# Holds whoever runs it, once, until the test lets it go on.
PAUSE = "if rm ~/{0} 2>/dev/null; then until test -e ~/go-{0}; do sleep 0.05; done; {1} fi"


def finish(worker, files):
    sha = worker.commit(files, f"The work of {worker.session}")
    worker.report("done")
    # The node's own check runs the same commands, which the tests count and pause.
    wait_until(lambda: not worker.status().checking)
    return sha


def states(reply):
    return [
        (one["session"], one["state"], one["problem"] and one["problem"]["code"])
        for one in reply["workers"]
    ]


def test_workers_land_oldest_first_and_those_that_cannot_are_kept(hire, pm, project):
    # It passes on each worker's own branch, and fails where two of them meet.
    check = "git rev-parse HEAD >> ~/verified; ! (test -e first && test -e clashes)"
    names = ["first", "conflicts", "clashes", "busy", "last"]
    pm.configure("local", max_workers=5)
    first = hire("first", "first", verify_cmds=[check])
    first.site.configure_node(concurrency={"max_per_provider": 5})
    conflicts, clashes, busy, last = (hire(n, n, verify_cmds=[check]) for n in names[1:])
    finish(first, {"first": "1", "README.md": "first"})
    finish(conflicts, {"README.md": "second"})
    finish(clashes, {"clashes": "x"})
    busy.commit({"busy": "x"})
    finish(last, {"last": "x"})
    pushed = first.on_pm("ls-remote", "origin")
    repositories.commit(pm, project, {"unpushed": "x"})
    pm.write(project / "unpushed", "edited")
    (pm.home / "verified").unlink()

    reply = pm.ctl_json("land", *reversed(names), cwd=project, code=1)

    assert states(reply) == [
        ("first", "landed", None),
        ("conflicts", "kept", "MERGE_CONFLICT"),
        ("clashes", "kept", "VERIFY_FAILED"),
        ("busy", "kept", "NOT_FINISHED"),
        ("last", "landed", None),
    ]
    verified = (pm.home / "verified").read_text().split()
    assert first.on_pm("rev-list", "--first-parent", "-2", "main").split() == verified[::-2]
    assert first.on_pm("ls-files").split() == ["README.md", "first", "last", "unpushed"]
    assert first.on_pm("diff", "HEAD", "--name-only") == "unpushed"
    assert first.on_pm("ls-remote", "origin") == pushed
    assert first.on_pm("for-each-ref", "refs/orca", "refs/remotes/node-local/first") == ""
    first.site.assert_workers(3)
    assert "has no branch nope" in pm.ctl("land", "clashes", "--into", "nope", code=64).stderr


def test_fix_sends_the_target_and_the_failure_and_the_second_try_lands(hire, pm, project):
    worker = hire(verify_cmds=["cat unpushed; test -e fixed"])
    finish(worker, {"new": "x"})
    target = repositories.commit(pm, project, {"unpushed": "what the check printed"})

    said = pm.ctl("land", "fix", "--fix", cwd=project, code=1).stdout

    assert "next: orca-ctl wait fix && orca-ctl land fix" in said
    # The terminal echoes what was typed into it.
    wait_until(lambda: "what the check printed" in pm.ctl("logs", "fix").stdout)
    assert f"git rebase {target}" in pm.ctl("logs", "fix").stdout
    worker.git("rebase", target)
    tip = finish(worker, {"fixed": "x"})
    assert worker.status().commits_ahead == 2
    assert f"fix landed in main as {tip[:10]}, verified" in pm.ctl("land", "fix").stdout


def test_a_kill_leaves_the_target_old_or_verified_and_a_repeat_finishes(hire, pm, project):
    worker = hire(verify_cmds=[PAUSE.format("verify", "")])
    finish(worker, {"new": "x", "README.md": "changed"})
    old = repositories.commit(pm, project, {"unpushed": "x"})
    moving = (
        f'test "$1" = prepared && grep -q heads/main && {PAUSE.format("move", "exit 1;")}; true'
    )
    for name, script in (
        ("reference-transaction", moving),
        ("post-merge", PAUSE.format("moved", "")),
    ):
        pm.write(project / ".git/hooks" / name, f"#!/bin/sh\n{script}\n").chmod(0o755)

    for step in ("verify", "move", "moved"):
        flag = pm.write(step, "")
        landing = pm.start("orca-ctl", "land", "fix", "--squash", cwd=project)
        wait_until(lambda flag=flag: not flag.exists())
        landing.kill()
        landing.wait()
        pm.write(f"go-{step}", "")
        wait_until(lambda: not (project / ".git/refs/heads/main.lock").exists())
        assert (worker.on_pm("rev-parse", "main") == old) == (step != "moved")

    # A later edit of the same lines must not hide that the squashed work is in.
    repositories.commit(pm, project, {"README.md": "changed again"})
    for _ in range(2):
        assert states(pm.ctl_json("land", "fix")) == [("fix", "already_merged", None)]
    assert worker.on_pm("log", "--format=%s", f"{old}..main~") == "The work of fix"
    assert worker.on_pm("status", "--short") == worker.on_pm("for-each-ref", "refs/orca") == ""
    worker.site.assert_workers(0)


def test_files_that_a_full_disk_leaves_half_written_are_named(pm, project):
    old = pm.git(project, "rev-parse", "HEAD")
    new = repositories.commit(pm, project, {"large": "x" * 200_000})
    pm.git(project, "reset", "-q", "--hard", old)
    # Past this limit on a file's size, a write fails as it does on a full disk.
    limited = ["sh", "-c", "trap '' XFSZ; ulimit -f 64; exec \"$@\"", "sh"]
    with pm.in_process():
        checkout = Checkout(str(project), f"{project}/.git")
        target = TargetBranch(checkout, None)
        checkout.git.wrap = lambda argv: [*limited, *argv]
        with pytest.raises(OrcaError) as refusal:
            target.move(old, new, "land")
        assert "half written: large." in refusal.value.hint
        assert pm.git(project, "rev-parse", "HEAD") == old

        checkout.git.wrap = None
        (project / "large").unlink()
        assert target.move(old, new, "land")


def test_a_target_that_moves_meanwhile_is_merged_and_verified_again(hire, pm, project):
    worker = hire(verify_cmds=[f"git rev-parse HEAD > ~/verified; {PAUSE.format('verify', '')}"])
    tip = finish(worker, {"new": "x"})
    flag = pm.write("verify", "")
    landing = pm.start("orca-ctl", "land", "fix", "--keep", cwd=project)
    wait_until(lambda: not flag.exists())
    mine = repositories.commit(pm, project, {"mine": "x"})
    pm.write("go-verify", "")

    assert landing.wait(120) == 0
    verified = (pm.home / "verified").read_text().strip()
    assert worker.on_pm("log", "-1", "--format=%H %P", "main") == f"{verified} {mine} {tip}"
    worker.site.assert_workers(1)


def test_the_snapshot_that_a_worker_started_from_does_not_land(hire, pm, project):
    parent = pm.git(project, "rev-parse", "HEAD")
    repositories.commit(pm, project, {"notes": "mine"}, f"Snapshot\n\n{SNAPSHOT_TRAILER}")
    traits.push(pm, project)
    worker = hire(verify_cmds=["test ! -e notes"])
    pm.git(project, "reset", "-q", parent)
    pm.git(project, "push", "-qf")
    finish(worker, {"new": "x"})
    assert worker.client.collect("fix").merge_command.startswith("git cherry-pick")

    [landed] = Fleet().land("fix").workers

    assert (landed.state, landed.verified, landed.cleanup.rescue_refs) == ("landed", True, [])
    assert worker.on_pm("log", "--format=%s", f"{parent}..main") == "The work of fix"
    assert worker.on_pm("status", "--short") == "?? notes"


@pytest.mark.usefixtures("local")
def test_lfs_objects_and_submodule_commits_of_both_sides_come_along(sandbox, pm, project):
    pm.add_program("gh", "exit 1")
    traits.allow_local_submodules(pm)
    pm.git(pm.home, "lfs", "install", "--skip-repo")
    traits.add_lfs(pm, project, {"old.bin": "old"})
    for name in ("theirs", "ours"):
        traits.add_submodule(sandbox, project, name, name)
    files = {"theirs.bin": "1", "theirs/patch": "2", "ours.bin": "3", "ours/patch": "4"}
    with pm.client("local") as client:
        check = f'test "$(cat {" ".join(files)})" = 1234'
        worker = Worker(Site(pm, pm, project), client, verify_cmds=[check])
        repositories.commit(pm, worker.path / "theirs", {"patch": "2"})
        finish(worker, {"theirs.bin": "1"})
        repositories.commit(pm, project / "ours", {"patch": "4"})
        repositories.commit(pm, project, {"ours.bin": "3"})

        [landed] = client.land("fix").workers

    assert (landed.problem, landed.verified) == (None, True)
    assert {name: (project / name).read_text() for name in files} == files
    assert worker.on_pm("status", "--short") == ""


def test_a_dirty_workers_edit_of_an_uncommitted_file_lands_once_that_is_committed(
    hire, pm, project
):
    pm.write(project / "notes", "mine\n")
    worker = hire(dirty=True, verify_cmds=["grep theirs notes"])
    finish(worker, {"notes": "mine\ntheirs\n"})

    refused = pm.ctl("land", "fix", cwd=project, code=1).stdout
    assert "CHECKOUT_IN_THE_WAY" in refused and (project / "notes").read_text() == "mine\n"
    repositories.commit(pm, project, {}, "My notes")
    landed = pm.ctl("land", "fix", cwd=project).stdout

    assert "fix landed in main" in landed and "warning" not in landed
    assert worker.on_pm("log", "-2", "--format=%s").splitlines() == ["The work of fix", "My notes"]
    assert worker.on_pm("for-each-ref", "refs/orca") == ""


def test_fix_says_how_to_take_a_copied_file_out_and_what_to_do_with_no_agent(hire, pm, project):
    pm.write(project / ".orca-fleet.toml", 'copy = ".env"')
    pm.write(project / ".env", "A=1")
    worker = hire()
    worker.git("add", "--force", ".env")
    finish(worker, {"new": "x"})
    target = worker.on_pm("rev-parse", "main")
    steps = [f"git reset --soft {target}", "git rm --cached --ignore-unmatch -- .env"]

    assert worker.client.land(["fix"], fix=True).workers[0].fix_sent
    wait_until(lambda: all(step in pm.ctl("logs", "fix").stdout for step in steps))
    worker.client.stop("fix")
    hint = worker.client.land(["fix"], fix=True).workers[0].problem.hint
    assert "orca-ctl run --in fix" in hint and "orca-ctl spawn fix --resume" in hint

    worker.client.run(" && ".join([*steps, "git commit -m New"]), in_session="fix")
    assert worker.client.land(["fix"]).workers[0].state == "landed"
    assert worker.on_pm("log", "--format=", "--name-only", f"{target}..") == "new"
