"""Whatever state a worker leaves its worktree in, a cleanup loses none of it."""

import os
import shutil
from pathlib import Path

import pytest

from tests.support import repositories


def cleaned(worker):
    """The rescue refs by kind, each checked to be whole on the PM, and the kept directory."""
    done = worker.cleanup(force_with_reason="a test")
    assert not worker.path.exists() and not worker.site.ledger()
    worker.on_pm("fsck", "--connectivity-only", "--no-dangling")
    refs = {}
    for rescued in done.rescue_refs:
        assert worker.on_pm("rev-parse", rescued.ref) == rescued.sha
        refs.setdefault(rescued.ref.rpartition("/")[2].partition("-")[0], []).append(rescued.sha)
    return refs, done.kept_directory and Path(done.kept_directory)


def files_under(directory):
    found = (path.relative_to(directory) for path in directory.rglob("*") if path.is_file())
    return sorted(str(path) for path in found if ".git" not in path.parts[:-1])


def test_every_kind_of_work_at_once(worker):
    tip = worker.commit(
        {".gitignore": "*.bin\nout/\n", "src/a.py": "1", "gone": "x", "was_file": "x"}
    )
    worker.write({"src/a.py": "staged", "forced.bin": "added by force"})
    worker.git("add", "-f", "src/a.py", "forced.bin")
    for name in ("gone", "was_file"):
        (worker.path / name).unlink()
    odd = ["new/deep/-é \n*.txt", "was_file/now_a_directory"]
    ignored = ["new/deep/model.bin", "out/log", "src/cache.bin", ".orca-worker/notes.md"]
    worker.write({"src/a.py": "edited", **dict.fromkeys([*odd, *ignored], "x")})
    (worker.path / "link").symlink_to(worker.site.root)
    os.mkfifo(worker.path / "pipe")
    for nested in ("vendor/lib", "fresh"):
        worker.git("init", "-q", nested)
        worker.write({f"{nested}/file": "nested"})
    inner = repositories.commit(worker.node, worker.path / "vendor/lib", {})

    refs, kept = cleaned(worker)

    [staged], [edits] = refs["staged"], refs["edits"]
    assert refs["branch"] == [tip]
    assert [worker.on_pm("show", f"{sha}:src/a.py") for sha in (staged, edits)] == [
        "staged",
        "edited",
    ]
    names = worker.on_pm("ls-tree", "-rz", "--name-only", edits).split("\0")[:-1]
    assert set(names) == {".gitignore", "README.md", "forced.bin", "link", "src/a.py", *odd}
    assert files_under(kept) == sorted([*ignored, "fresh/file", "vendor/lib/file"])
    assert worker.node.git(kept / "vendor/lib", "rev-parse", "HEAD") == inner
    assert (kept / "pipe").is_fifo() and (worker.site.root / "README.md").exists()


def test_commits_on_a_detached_head_present_or_left_behind(worker):
    made = []
    for name in ("left", "present"):
        worker.git("checkout", "-q", worker.branch)
        worker.git("checkout", "-q", "--detach")
        made.append(worker.commit({name: "x"}))
    assert {kind: set(shas) for kind, shas in cleaned(worker)[0].items()} == {"head": set(made)}


def test_commits_on_a_branch_of_the_workers_own_choosing(worker):
    worker.git("checkout", "-qb", "experiment")
    tip = worker.commit({"a": "x"})
    assert cleaned(worker)[0] == {"head": [tip]}
    assert worker.node.git(worker.site.root, "rev-parse", "experiment") == tip


def test_a_rebase_stopped_at_a_conflict_with_edits_put_aside(worker):
    repositories.commit(worker.pm, worker.site.project, {"README.md": "theirs\n"})
    worker.on_pm("push", "-q")
    tip = worker.commit({"README.md": "ours\n", "other": "1"})
    worker.write({"other": "put aside"})
    worker.git("pull", "--rebase", "--autostash", "origin", "main", code=1)

    refs, _ = cleaned(worker)

    assert refs["branch"] == [tip]
    assert worker.on_pm("show", f"{refs['stash'][0]}:other") == "put aside"
    assert "<<<<<<<" in worker.on_pm("show", f"{refs['edits'][0]}:README.md")


@pytest.mark.parametrize("mark", ["--assume-unchanged", "--skip-worktree"])
def test_edits_that_git_was_told_not_to_see(worker, mark):
    worker.git("update-index", mark, "README.md")
    worker.write({"README.md": "hidden"})
    assert worker.on_pm("show", f"{cleaned(worker)[0]['edits'][0]}:README.md") == "hidden"


def test_a_submodules_own_commits(sandbox, worker):
    library = repositories.make_project(sandbox, "library")
    worker.git("-c", "protocol.file.allow=always", "submodule", "add", "-q", library, "lib")
    inner = repositories.commit(worker.node, worker.path / "lib", {"patch": "x"})

    _, kept = cleaned(worker)

    assert (kept / "lib/patch").exists()
    modules = ("--git-dir", kept / ".git-modules/lib", "--work-tree", kept / "lib")
    assert worker.node.git(kept, *modules, "rev-parse", "HEAD") == inner


def test_a_pushed_branch_needs_no_rescue_unless_origin_has_deleted_it(hire):
    for deleted in (False, True):
        worker = hire()
        tip = worker.commit({"a": str(deleted)})
        worker.git("push", "-qfu", "origin", "HEAD")
        if deleted:
            worker.on_pm("push", "-q", "origin", "--delete", worker.branch)
        assert cleaned(worker)[0] == ({"branch": [tip]} if deleted else {})


def test_a_worktree_that_was_deleted_by_hand(worker):
    tip = worker.commit({"a": "x"})
    shutil.rmtree(worker.path)
    assert cleaned(worker) == ({"branch": [tip]}, None)
    worker.site.assert_workers(0)


def test_a_worktree_that_became_a_repository_of_its_own(worker):
    (worker.path / ".git").unlink()
    worker.git("init", "-q")
    inner = worker.commit({"a": "x"})
    refs, kept = cleaned(worker)
    assert worker.on_pm("show", f"{refs['edits'][0]}:a") == "x"
    assert worker.node.git(kept, "rev-parse", "HEAD") == inner


def test_a_worktree_whose_clone_is_gone_is_kept_whole(worker):
    worker.write({"a": "x"})
    shutil.rmtree(worker.site.root)
    assert {"README.md", "a"} <= set(files_under(cleaned(worker)[1]))


def test_a_branch_that_the_user_has_checked_out_stays(worker):
    worker.git("checkout", "-q", "--detach")
    worker.node.git(worker.site.root, "checkout", "-q", worker.branch)
    cleaned(worker)
    assert worker.node.git(worker.site.root, "status", "-sb") == f"## {worker.branch}"
