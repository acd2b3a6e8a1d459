"""Work comes home however the PM's repository was cloned, and however git is set up there."""

import shutil

import pytest

from controller.workers import pull_requests
from tests.repos.conftest import Worker
from tests.support import gh, repositories
from tests.support.workers import Site

UNUSUAL_SETTINGS = """
[safe]
bareRepository = explicit
[color]
ui = always
[core]
abbrev = 20
splitIndex = true
hooksPath = ~/hooks
[diff]
noprefix = true
external = false
ignoreSubmodules = all
[fetch]
prune = true
[transfer]
fsckObjects = true
[log]
showSignature = true
[status]
showUntrackedFiles = no
"""
CLONES = {
    "shallow": "git clone -q --depth 1 $ORIGIN app",
    "blobless": "git clone -q --filter=blob:none $ORIGIN app",
    "treeless and sparse": "git clone -q --filter=tree:0 --sparse $ORIGIN app",
    "separate git dir": "git clone -q --separate-git-dir app.git $ORIGIN app",
    "worktree of a bare clone": (
        "git clone -q --bare $ORIGIN app.git; git --git-dir app.git worktree add -q app main"
    ),
    "remote of another name": "git clone -q --origin github $ORIGIN app",
}


def bring_home(worker, checkout):
    """Collect and clean up from outside the repository, and check that all the work arrived."""
    worker.commit({"README.md": "A project.\nImproved.\n"})
    worker.write({"draft.py": "precious"})
    worker.report("done")
    worker.pm.ctl("collect", "fix")
    [edits] = worker.pm.ctl_json("cleanup", "fix")["rescue_refs"]
    assert worker.pm.git(checkout, "show", f"{edits['ref']}:draft.py") == "precious"
    assert "Improved" in worker.pm.git(checkout, "show", "node-local/fix:README.md")


@pytest.mark.parametrize("clone", CLONES)
def test_each_way_of_cloning(local, project, clone):
    repositories.commit(local, project, {"src/a.py": "x"})
    local.git(project, "push", "-q")
    origin = local.git(project, "remote", "get-url", "origin")
    local.git(origin, "config", "uploadpack.allowFilter", "true")
    local.sh(CLONES[clone], env={"ORIGIN": f"file://{origin}"})
    app = local.home / "app"
    local.add_program("gh", "exit 1")
    local.ctl("provision", "-n", "local", "--remote-root", local.home / "clone", cwd=app)
    local.write(".gitconfig", "[safe]\nbareRepository = explicit\n", append=True)
    with local.client("local") as client:
        bring_home(Worker(Site(local, local, app, local.home / "clone"), client), app)


def test_settings_that_are_changed_after_the_spawn(worker):
    worker.commit({"a": "x"})
    hook = '#!/bin/sh\n! grep -q "refs/remotes/node-\\|refs/orca/"\n'
    worker.pm.write("hooks/reference-transaction", hook).chmod(0o755)
    worker.pm.write(".gitconfig", UNUSUAL_SETTINGS, append=True)
    bring_home(worker, worker.site.project)


def test_a_repository_that_was_moved_and_given_another_origin(worker):
    moved = shutil.move(worker.site.project, worker.pm.home / "moved")
    worker.pm.git(moved, "remote", "rename", "origin", "upstream")
    tip = worker.commit({"a": "x"})
    assert worker.pm.ctl_json("collect", "fix", cwd=moved)["tip"] == tip


def test_the_pms_gh_is_asked_with_explicit_bare_repositories(remote_worker):
    worker = remote_worker
    worker.pm.write(".gitconfig", "[safe]\nbareRepository = explicit\n", append=True)
    gh.install(worker.pm, gh.pull(7, "MERGED", worker.branch, worker.commit({"a": "x"})))
    status = worker.status(detail="full")
    pull_requests.fill_in([status])
    assert status.pr_number == 7


def test_the_suggested_merge_works_with_fast_forward_only_and_a_branch_of_that_name(worker):
    project = worker.site.project
    worker.on_pm("branch", "node-local/fix")
    worker.on_pm("config", "merge.ff", "only")
    repositories.commit(worker.pm, project, {"ours": "x"})
    worker.commit({"theirs": "x"})

    said = worker.pm.ctl("collect", "fix", cwd=project).stderr
    worker.pm.sh(said.partition("by hand: ")[2].partition(";")[0], cwd=project)

    assert (project / "theirs").exists()


def test_a_shallow_clone_that_lacks_the_workers_history_is_told_the_way_out(local, project):
    repositories.commit(local, project, {"later": "x"})
    local.git(project, "push", "-q")
    origin = local.git(project, "remote", "get-url", "origin")
    local.sh(CLONES["shallow"], env={"ORIGIN": f"file://{origin}"})
    app = local.home / "app"
    with local.client("local") as client:
        worker = Worker(Site(local, local, app), client)
    worker.git("reset", "-q", "--hard", "HEAD~")
    tip = worker.commit({"a": "x"})

    assert "git fetch --unshallow" in local.ctl("collect", "fix", code=None).stderr
    local.git(app, "fetch", "-q", "--unshallow")
    assert local.ctl_json("collect", "fix")["tip"] == tip
