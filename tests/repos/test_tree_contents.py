"""Submodules and Git LFS files in a worker's tree, from origin and from the PM."""

import os
import shutil
from pathlib import Path

import pytest

from tests.support import repositories, repository_traits
from tests.support.workers import Site

MODEL = os.urandom(300_000)


def provisioned(local, project):
    local.ctl("provision", "-n", "local", cwd=project)
    return Site(local, local, project, local.home / "orca/project")


@pytest.mark.parametrize("source", ["origin", "pm", "no origin"])
def test_lfs_files_and_nested_submodules_are_there(sandbox, local, project, local_client, source):
    repository_traits.allow_local_submodules(local)
    local.git(local.home, "lfs", "install", "--skip-smudge", "--skip-repo")
    library = repository_traits.add_submodule(sandbox, project, "vendor/my lib")
    repository_traits.add_submodule(sandbox, library, "deep", "deep", {"deep.txt": "Deep."})
    repository_traits.add_lfs(local, library, {"table.bin": b"table"})
    local.git(library, "tag", "-am", "Second", "v2")
    local.git(library, "push", "-q", "--tags")
    local.git(project, "submodule", "update", "--init", "--recursive", "--remote")
    local.git(project, "config", "-f", ".gitmodules", "submodule.vendor/my lib.url", "../lib.git")
    repository_traits.add_lfs(local, project, {"data/model é.bin": MODEL})
    if source == "no origin":
        local.git(project, "remote", "remove", "origin")
    elif source == "pm":
        local.ctl("config", "set", "-n", "local", "git_source", "pm", cwd=project)
    site = provisioned(local, project)
    assert (site.root / "data/model é.bin").read_bytes() == MODEL
    assert (site.root / "vendor/my lib/deep/deep.txt").exists()
    repository_traits.add_lfs(local, project, {"later.bin": b"later"})

    spawned = site.call(local_client, "fix")

    tree = Path(spawned.worktree)
    assert spawned.warnings == []
    assert (tree / "data/model é.bin").read_bytes() == MODEL
    assert (tree / "later.bin").read_bytes() == b"later"
    assert (tree / "vendor/my lib/table.bin").read_bytes() == b"table"
    assert (tree / "vendor/my lib/deep/deep.txt").read_text() == "Deep."
    assert local.git(tree, "status", "--porcelain") == ""
    assert local.git(tree / "vendor/my lib", "describe") == "v2"
    assert local.git(tree / "vendor/my lib", "remote", "get-url", "origin").endswith("/lib.git")
    states = local.run("git", "-C", tree, "submodule", "status", "--recursive").stdout
    assert [line[0] for line in states.splitlines()] == [" ", " "]
    sent = [note for note in local_client.notes if "sending Git LFS" in note]
    assert sent == ([] if source == "origin" else ["local: sending Git LFS files (5 bytes)"])


def test_the_pm_stands_in_for_an_origin_that_lacks_things(sandbox, local, project, local_client):
    site = Site(local, local, project)
    library = repository_traits.add_submodule(sandbox, project)
    repositories.commit(local, library, {"second": "x"})
    local.git(library, "push", "-q")
    inside = project / "vendor/lib"
    local.git(inside, "fetch", "-q", "--depth=1")
    local.git(inside, "reset", "-q", "--hard", "origin/main")
    repositories.commit(local, inside, {"unpushed": "Only on the PM."})
    repository_traits.add_lfs(local, project, {"model.bin": MODEL})
    shutil.rmtree(sandbox.root / "origins/project.git/lfs")

    spawned = site.call(local_client, "fix")

    tree = Path(spawned.worktree)
    assert spawned.warnings == [] and (tree / "model.bin").read_bytes() == MODEL
    assert (tree / "vendor/lib/unpushed").read_text() == "Only on the PM."
    repositories.commit(local, tree, {"new.bin": b"new"})
    assert local.git(tree, "show", "HEAD:new.bin").startswith("version https://git-lfs")


def test_what_nobody_can_get_is_named_and_what_is_turned_off_is_not(
    sandbox, local, project, local_client
):
    site = Site(local, local, project)
    for name in ("private", "unwanted"):
        repository_traits.add_submodule(sandbox, project, name, name)
        local.git(project, "submodule", "deinit", "-f", name)
        shutil.rmtree(sandbox.root / f"origins/{name}.git")
    repository_traits.add_lfs(local, project, {"lost.bin": MODEL, "huge/set.bin": b"huge"})
    local.git(project, "reset", "-q", "--hard", "HEAD~")  # Or `git status` would store it again.
    for lost in (".git/modules", ".git/lfs", sandbox.root / "origins/project.git/lfs"):
        shutil.rmtree(project / lost)
    local.git(project, "config", "submodule.unwanted.update", "none")
    local.git(project, "config", "lfs.fetchexclude", "huge")

    pointers, empty = site.call(local_client, "fix").warnings

    assert "only pointers: lost.bin (" in pointers and "git lfs pull" in pointers
    assert "the submodule private is empty" in empty and "git submodule update" in empty


def test_a_node_without_git_lfs_is_refused_with_a_way_out(pm, node, project):
    repository_traits.add_lfs(pm, project, {"model.bin": MODEL})
    hide = "mkdir -p ~/no-lfs && ln -sf /bin/false ~/no-lfs/git-lfs && PATH=~/no-lfs:$PATH"
    pm.ctl("config", "set", "-n", node.name, "shell_init", hide)
    assert "has no git-lfs" in pm.ctl("provision", "-n", node.name, cwd=project).stderr
    site = Site(pm, node, project, node.home / "orca/project")

    error = site.refusal("fix", code=3)

    assert error["code"] == "LFS_MISSING" and "GIT_LFS_SKIP_SMUDGE=1" in error["hint"]
    site.assert_workers(0)
    tree = Path(site.spawn("fix", "--remote-env", "GIT_LFS_SKIP_SMUDGE=1")["worktree"])
    assert (tree / "model.bin").read_text().startswith("version https://git-lfs")
    pm.configure(node.name, shell_init=None)
    pm.ctl("provision", "-n", node.name, cwd=project)
    assert (site.root / "model.bin").read_bytes() == MODEL


def test_a_damaged_lfs_object_is_not_passed_on(local, project, local_client):
    site = Site(local, local, project)
    site.configure_project(git_source="pm")
    repository_traits.add_lfs(local, project, {"model.bin": MODEL})
    [stored] = project.glob(".git/lfs/objects/*/*/*")
    stored.unlink()
    stored.write_bytes(MODEL[::-1])

    assert "git lfs fsck" in site.refused(local_client, "fix").hint

    assert not list(site.root.glob(".git/lfs/objects/*/*/*"))
    site.assert_workers(0)
