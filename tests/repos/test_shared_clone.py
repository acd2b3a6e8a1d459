"""A sandboxed worker's own repository: it works as a worktree does, and cleanup loses nothing."""

import subprocess

import pytest

from tests.repos.conftest import Worker
from tests.support import release_0_1, repositories
from tests.support import repository_traits as traits
from tests.support.workers import Site

pytestmark = pytest.mark.usefixtures("bubblewrap")


def inside(worker, command):
    ran = worker.pm.ctl("run", "--in", worker.session, "--", command)
    return ran.stdout.strip()


def test_it_has_the_clones_identity_hooks_refs_and_copied_files(hire, pm, project, local):
    repositories.commit(pm, project, {".gitignore": ".env\n", ".worktreeinclude": ".env\n"})
    pm.git(project, "tag", "v1")
    traits.push(pm, project)
    pm.write(project / ".env", "TOKEN=1")
    pm.write(project / "draft", "mine")
    root = pm.home / "clones/project"
    local.git(root, "config", "user.name", "Only Here")
    local.git(root, "config", "commit.gpgSign", "true")
    for name, text in (("commit-msg", 'echo hooked >> "$1"'), ("post-checkout", "touch hooked")):
        local.write(root / ".git/hooks" / name, f"#!/bin/sh\n{text}\n").chmod(0o755)
    local.write(root / ".git/info/exclude", "hooked\n", append=True)
    pm.configure("local", shell_init="greet() { echo hello; }")

    worker = hire(sandbox=True, dirty=True)

    assert inside(worker, "greet; cat .env draft; git status -s; git describe --tags HEAD~") == (
        "hello\nTOKEN=1minev1"
    )
    assert (worker.path / "hooked").exists()
    moved = pm.ctl("run", "--in", "fix", "--workdir", ".orca-worker", "--", "pwd", "-P")
    assert moved.stdout == f"{worker.path}/.orca-worker\n"
    assert worker.git("remote", "-v") == local.git(root, "remote", "-v")
    assert worker.git("rev-parse", "origin/HEAD", "origin/main") == "\n".join(
        [worker.on_pm("rev-parse", "HEAD")] * 2
    )
    inside(worker, "touch new && git add -A && git commit -qm Add")
    assert worker.git("log", "-1", "--format=%an|%B").split() == ["Only", "Here|Add", "hooked"]
    assert worker.status().commits_ahead == 1

    # Nothing else holds the snapshot that it started from.
    worker.git("reset", "-q", "--hard", "origin/main")
    assert worker.status().commits_ahead == 0
    local.git(root, "reflog", "expire", "--expire=now", "--all")
    local.git(root, "gc", "-q", "--prune=now")
    worker.git("fsck")

    worker.client.stop("fix")
    assert hire(resume=True).path == worker.path
    worker.cleanup(force_with_reason="a test", discard_ignored=True)
    assert "refs/orca/staged" not in local.git(root, "for-each-ref")
    assert not list(root.glob(".git/orchestration/clones/*"))
    worker.site.assert_workers(0)


def test_commits_that_it_fetched_from_origin_are_not_its_own_but_it_cannot_claim_more(hire):
    worker = hire(sandbox=True)
    repositories.commit(worker.pm, worker.site.project, {"upstream": "x"})
    traits.push(worker.pm, worker.site.project)
    worker.git("pull", "-q", "--ff-only", "origin", "main")
    worker.commit({"first": "x"})
    assert worker.status().commits_ahead == 1

    worker.git("update-ref", "refs/remotes/origin/main", "HEAD")
    worker.commit({"second": "x"})
    assert worker.client.collect("fix").commits_ahead == 2


def test_a_queued_worker_that_starts_from_its_result_is_sandboxed_too(local, project):
    site = Site(local, local, project)
    commit = "touch $$-$RANDOM && git add -A && git commit -qm Work"
    site.spawn("first", "--sandbox", "--enqueue", command=commit)
    site.spawn("next", "--after", "first", "--from", "first", command=f"touch ~/escaped; {commit}")

    local.ctl("wait", "first", "next", "--timeout", 120)

    collected = local.ctl_json("collect", "next", cwd=project)
    assert (collected["sandboxed"], collected["commits_ahead"]) == (True, 1)
    assert collected["base_sha"] == local.ctl_json("collect", "first", cwd=project)["tip"]
    assert not (local.home / "escaped").exists()


def test_cleanup_rescues_all_that_lived_only_in_its_repository(hire):
    worker = hire(sandbox=True)
    wanted = {worker.commit({"on-branch": "x"})}
    for name in ("side", "tagged", "left-detached"):
        worker.git("checkout", "-q", *(["-b", name] if name == "side" else ["--detach"]))
        wanted.add(worker.commit({name: "x"}, name))
        if name == "tagged":
            worker.git("tag", "-am", "A tag", "mine")
        worker.git("checkout", "-q", worker.branch)
    for text in ("older stash", "newer stash"):
        worker.write({"README.md": text})
        worker.git("stash")
        wanted.add(worker.git("rev-parse", "stash"))
    worker.git("worktree", "add", "--detach", "other")
    wanted.add(repositories.commit(worker.node, worker.path / "other", {"elsewhere": "x"}))
    worker.git("checkout", "-q", "--detach")
    worker.git("commit", "--allow-empty", "-qm", "Detached")
    wanted.add(worker.git("rev-parse", "HEAD"))
    worker.write({"draft": "uncommitted"})

    done = worker.cleanup(force_with_reason="a test")

    assert wanted <= {*worker.on_pm("rev-list", "--all").split()}
    assert worker.on_pm("show", f"{done.rescue_refs[-1].ref}:draft") == "uncommitted"
    assert done.kept == ["other/"]


def test_a_damaged_repository_is_kept_whole_with_the_objects_that_it_borrows(hire):
    worker = hire(sandbox=True)
    sha = worker.commit({"work": "x"})
    git_dir = worker.git("rev-parse", "--absolute-git-dir")
    worker.node.write(f"{git_dir}/config", "[broken")
    worker.report("done")

    assert worker.status().git_problem
    assert worker.pm.ctl_json("cleanup", "fix", code=3)["error"]["code"] == "RESCUE_FAILED"
    done = worker.cleanup(force_with_reason="a test")

    assert done.kept_whole
    kept = f"{done.kept_directory}/.git-worktree"
    worker.node.write(f"{kept}/config", "")
    assert worker.node.git("/", f"--git-dir={kept}", "rev-parse", "HEAD") == sha
    assert "/base" in worker.node.git(worker.site.root, "for-each-ref", "refs/orca/staged")


def test_a_branch_that_somebody_else_moved_in_the_clone_is_not_overwritten(hire):
    worker = hire(sandbox=True)
    root = worker.site.root
    worker.node.git(root, "checkout", "-q", worker.branch)
    theirs = repositories.commit(worker.node, root, {"theirs": "x"})
    ours = worker.commit({"ours": "x"})

    assert "not by its worker" in worker.status().git_problem
    worker.node.git(root, "branch", "-m", "saved")

    assert worker.client.collect("fix").tip == ours
    assert worker.node.git(root, "rev-parse", "saved") == theirs


def test_lfs_files_submodules_and_filters_go_both_ways(sandbox, local, pm, project, local_client):
    local.add_program("gh", "exit 1")
    traits.allow_local_submodules(local)
    local.git(local.home, "lfs", "install", "--skip-repo")
    traits.add_lfs(pm, project, {"old.bin": "old"})
    traits.add_submodule(sandbox, project)
    key = traits.add_git_crypt(pm, project, {"a.secret": "plain"})
    site = Site(local, local, project)
    local.git(site.root, "pull", "-q")
    local.git(site.root, "crypt", "unlock", key)
    check = "cat old.bin new.bin a.secret vendor/lib/patch.bin | grep -x oldnewplainlarge"
    worker = Worker(site, local_client, sandbox=True, verify_cmds=[check])
    # Through a hard link it could rewrite the clone's copy.
    own = site.root.glob(".git/orchestration/clones/**/*")
    assert not [path for path in own if path.is_file() and path.stat().st_nlink > 1]

    inside(
        worker,
        "cd vendor/lib && echo '*.bin filter=lfs' > .gitattributes && printf large > patch.bin && "
        "git add -A && git commit -qm Patch && cd ../.. && printf new > new.bin && "
        "git add -A && git commit -qm Add && touch so-that-a-fresh-checkout-is-verified",
    )
    worker.report("done")
    [landing] = local_client.land("fix").workers

    assert (landing.state, landing.verified, landing.problem) == ("landed", True, None)
    subprocess.run(check, shell=True, cwd=project, check=True)


def test_release_0_1_leaves_it_alone(sandbox, pm, project):
    release_0_1.add_to(pm)
    site = Site(pm, sandbox.add_node(), project)
    with pm.client(site.node.name) as client:
        worker = Worker(site, client, sandbox=True, verify_cmds=["touch ~/escaped"])
        sha = worker.commit({"work": "x"})
        client.stop("fix")

        for words in (["collect", "--verify"], ["cleanup", "--force-with-reason", "a test"]):
            refused = pm.run(
                release_0_1.PROGRAM, words[0], "fix", *words[1:], cwd=project, code=None
            )
            assert "later release" in refused.stderr
        pm.run(release_0_1.PROGRAM, "gc", "--execute", "--older-than", "0")

        assert client.collect("fix").tip == sha
    assert not (site.node.home / "escaped").exists()
