"""Nothing that a sandboxed worker plants in its repository runs outside the sandbox.

A trap writes to the home, which only a process outside can do.
"""

import os
from pathlib import Path

import pytest

from node_agent.protocol.errors import OrcaError
from node_agent.system.store.removing import remove_what_we_can
from node_agent.system.tools.git import Git, find_checkout
from tests.support import repositories
from tests.support import repository_traits as traits

pytestmark = pytest.mark.usefixtures("bubblewrap")

SETTINGS = ("core.fsmonitor", "diff.external", "diff.trap.textconv", "filter.trap.clean")
HOOKS = ("post-index-change", "reference-transaction", "post-checkout")


def trap(home, name):
    return f"touch {home}/sprung-{name} 2>/dev/null"


def sprung(home):
    return {path.name.removeprefix("sprung-") for path in home.glob("sprung-*")}


def plant(machine, repository, prefix=""):
    """Plant a trap behind each setting and hook, and make sure that git has cause to use them."""
    git_dir = Path(machine.git(repository, "rev-parse", "--absolute-git-dir"))

    def program(path, name, rest=""):
        machine.write(path, f"#!/bin/sh\n{trap(machine.home, prefix + name)}\n{rest}\n").chmod(
            0o755
        )
        return path

    machine.write(git_dir / "info/attributes", "* filter=trap diff=trap\n")
    for key in SETTINGS:
        rest = {"core.fsmonitor": "exit 1", "filter.trap.clean": "cat"}.get(key, "")
        machine.git(repository, "config", key, program(git_dir / key, key, rest))
    for name in HOOKS:
        program(git_dir / "hooks" / name, name)


def use_plain_git(machine, repository):
    for command in ("diff", "diff --no-ext-diff", "checkout -qb plain"):
        machine.git(repository, *command.split())


def test_planted_settings_and_hooks_never_run_outside(sandbox, hire, pm, project):
    traits.allow_local_submodules(pm)
    traits.add_submodule(sandbox, project)
    home = pm.home
    pm.configure("local", setup_command=f"{trap(home, 'setup')}; true")
    worker = hire(sandbox=True, verify_cmds=[f"{trap(home, 'verify')}; test -f work"])
    library = worker.path / "vendor/lib"
    repositories.commit(pm, library, {"patch": "x"})
    worker.commit({"work": "x"})
    plant(pm, worker.path)
    plant(pm, library, "submodule-")
    # Edits of the same length, so that git has to read the files.
    worker.write({"README.md": "A pr0ject.\n", "vendor/lib/lib.txt": "A l1brary.\n"})
    worker.report("done")
    client = worker.client

    assert worker.status().changed_files == ["README.md", "vendor/lib", "work"]
    assert "+A pr0ject." in client.diff("fix").text
    assert client.collect("fix", verify=True).verified
    pm.ctl("run", "--in", "fix", "--", "git", "status")
    client.stop("fix")
    hire(resume=True)
    follower = hire("next", "next", start_from="fix")
    assert follower.path.name.endswith(".sandboxed")
    client.cleanup("fix", dry_run=True, force_with_reason="a test")
    assert sprung(home) == set()

    use_plain_git(pm, worker.path)
    use_plain_git(pm, library)
    assert sprung(home) >= {f"{at}{key}" for at in ("", "submodule-") for key in SETTINGS}
    assert sprung(home) >= {"post-checkout", "submodule-post-checkout"}
    worker.git("checkout", "-q", worker.branch)
    for name in sprung(home):
        (home / f"sprung-{name}").unlink()

    client.stop("fix")
    [landing] = client.land("fix").workers
    pm.ctl("gc", "--execute", "--older-than", "0")
    assert (landing.state, landing.problem, sprung(home)) == ("landed", None, set())


def test_links_and_alternates_lead_us_nowhere(hire, pm):
    secret = pm.write(".ssh/id_test", "hush-hush")
    hidden = pm.home / ".ssh/repository"
    pm.run("git", "init", "-q", hidden)
    private = repositories.commit(pm, hidden, {"key": "hush-hush"})
    worker = hire(sandbox=True)
    git_dir = Path(worker.git("rev-parse", "--absolute-git-dir"))
    branch, tip = git_dir / "refs/heads" / worker.branch, worker.commit({"work": "x"})

    pm.write(git_dir / "objects/info/alternates", f"{hidden}/.git/objects\n", append=True)
    pm.write(branch, private)
    assert worker.git("show", "HEAD:key") == "hush-hush"
    assert worker.status().git_problem
    pm.git(worker.site.root, "cat-file", "-e", private, code=1)

    for make in (lambda: branch.symlink_to(secret), lambda: os.mkfifo(branch)):
        branch.unlink()
        make()
        assert "is damaged" in worker.status().git_problem
    branch.unlink()
    pm.write(branch, tip)

    (git_dir / "index").unlink()
    for link in (git_dir / "index", worker.path / "leak"):
        link.symlink_to(secret)
    assert "hush" not in worker.client.diff("fix").text
    assert "leads out" in pm.ctl("read", "--in", "fix", "leak", code=64).stderr

    (git_dir / "modules").mkdir()
    pm.write(git_dir / "modules/lib/HEAD", "x")
    (worker.path / ".git-modules").symlink_to(secret.parent)
    worker.cleanup(force_with_reason="a test")
    assert not (secret.parent / "modules").exists()


def test_a_commit_can_neither_hide_from_diff_nor_carry_a_git_directory(hire, pm):
    worker = hire(sandbox=True)
    worker.commit({"work": "a back door", ".gitattributes": "* -diff"})
    assert "a back door" not in worker.git("diff", "HEAD~")
    found = worker.client.diff("fix")
    assert ("+a back door" in found.text, found.warnings) == (True, [])
    worker.write({"draft": "x"})
    assert "worker's own repository" in worker.client.diff("fix").warnings[0]

    inner = worker.git("rev-parse", "HEAD^{tree}")
    tree = worker.git("mktree", input=f"040000 tree {inner}\t.git\n".encode())
    worker.git("update-ref", "HEAD", worker.git("commit-tree", "-p", "HEAD", "-m", "x", tree))

    assert "hasDotgit" in pm.ctl("collect", "fix", code=None).stderr
    pm.git(worker.site.root, "cat-file", "-e", tree, code=1)


def test_land_runs_none_of_the_work_of_a_sandboxed_worker_outside(hire, pm, project):
    pm.git(project, "config", "core.hooksPath", "hooks")
    pm.configure("local", max_workers=3)
    first, second = hire(sandbox=True), hire("second", "second", sandbox=True)
    plain = hire("plain", "plain", verify_cmds=["test ! -e hooks || hooks/post-merge"])
    for name in ("post-merge", "commit-msg", *HOOKS):
        pm.write(first.path / "hooks" / name, f"#!/bin/sh\n{trap(pm.home, name)}\n").chmod(0o755)
    for worker in (first, second, plain):
        worker.commit({worker.session: "x"})
        worker.report("done")

    landings = first.client.land(["fix", "second", "plain"], keep=True).workers

    assert [one.state for one in landings] == ["landed", "landed", "kept"]
    assert landings[2].problem.code == "CHECK_NOT_SANDBOXED"
    assert "post-merge hook was not run" in landings[0].warnings[-1]
    assert "commit-msg hook was not run" in landings[1].warnings[0]
    assert sprung(pm.home) == set()
    assert first.client.land("plain").workers[0].state == "landed"
    assert sprung(pm.home) >= {"post-merge", "commit-msg"}


def test_git_refuses_to_run_unconfined_in_a_sandboxed_tree(tmp_path):
    tree = tmp_path / "fix-0123abcd.sandboxed"
    (tree / "sub").mkdir(parents=True)
    (tmp_path / "link").symlink_to(tree)

    for run in (lambda: Git(f"{tree}/sub")("status"), lambda: find_checkout(f"{tmp_path}/link")):
        with pytest.raises(OrcaError, match="unconfined"):
            run()


def test_removal_does_not_follow_a_link_that_is_swapped_in_meanwhile(tmp_path, monkeypatch):
    def survivors(name):
        tree, outside = tmp_path / name, tmp_path / f"outside-{len(name)}"
        for directory in (tree / "sub", outside):
            directory.mkdir(parents=True)
            (directory / "precious").touch()
        inode = (tree / "sub").stat().st_ino

        def listdir(place, real=os.listdir):
            if os.stat(place).st_ino == inode:
                (tree / "sub").rename(tree / "moved")
                (tree / "sub").symlink_to(outside)
            return real(place)

        with monkeypatch.context() as patch:
            patch.setattr(os, "listdir", listdir)
            remove_what_we_can(str(tree), lambda *_: None)
        return os.listdir(outside)

    assert survivors("plain") == []
    assert survivors("fix-0123abcd.sandboxed") == ["precious"]
