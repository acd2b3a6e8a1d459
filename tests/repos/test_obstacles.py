"""Cleanup and gc get past damaged records and undeletable files, and wait for people."""

import json
import os
import re
import shlex
from pathlib import Path

import pytest

from tests.repos.conftest import Worker
from tests.support.waiting import wait_until
from tests.support.workers import Site, drive_node

needs_root = pytest.mark.skipif(os.getuid() != 0, reason="only root can make another user's files")

# NFS renames a file that is removed while it is open, and removes it once it is closed.
NFS = """
import os
from node_agent.system.store import disk

def is_open(path):
    return path in (os.path.realpath(f"/dev/fd/{fd}") for fd in os.listdir("/dev/fd"))

def unlink(path, real=disk.unlink):
    if is_open(path):
        os.rename(path, os.path.dirname(path) + "/.nfs0001")
    else:
        real(path)

disk.unlink = unlink
"""


def follow_hints(worker):
    """Run cleanup, and whatever command each hint suggests, until the worker is cleaned up."""
    said = []
    command = ["cleanup", "fix"]
    while (done := worker.pm.ctl("--json", *command, code=None)).returncode:
        error = done.json["error"]
        assert error["message"] not in said, f"the hints lead in a circle: {error}"
        said.append(error["message"])
        suggested = re.search(r"orca-ctl (cleanup .*)", error["hint"])
        assert suggested, error
        command = shlex.split(suggested[1])
    assert not worker.path.exists() and not worker.site.ledger()
    return done.json


def rescued_file(worker, done, name):
    shown = (worker.on_pm("show", f"{ref['ref']}:{name}", code=None) for ref in done["rescue_refs"])
    return next(filter(None, shown), None)


@pytest.mark.parametrize("name", ["job.json", "supervisor.json", "exit.json", "start.json"])
def test_a_damaged_job_record_does_not_block_cleanup(worker, name):
    worker.write({"draft.py": "precious"})
    if name == "exit.json":
        worker.client.stop("fix")
    [job] = worker.site.jobs()
    (job / name).write_text("")

    assert rescued_file(worker, follow_hints(worker), "draft.py") == "precious"


def test_edits_are_rescued_although_the_index_is_empty(worker):
    worker.write({"README.md": "edited", "draft.py": "precious"})
    worker.report("done")
    Path(worker.git("rev-parse", "--absolute-git-dir"), "index").write_text("")
    assert "index" in worker.cleanup(dry_run=True).warnings[0]

    done = worker.pm.ctl_json("cleanup", "fix")

    assert [rescued_file(worker, done, name) for name in ("README.md", "draft.py")] == [
        "edited",
        "precious",
    ]
    assert "index was damaged" in done["warnings"][0] and done["kept_directory"] is None


@pytest.mark.parametrize("name", ["HEAD", "commondir", "../../refs/heads/node-local/fix"])
def test_a_worktree_that_git_cannot_read_is_set_aside_whole(worker, name):
    worker.commit({"feature.py": "committed"})
    worker.write({"draft.py": "precious"})
    worker.report("done")
    Path(worker.git("rev-parse", "--absolute-git-dir"), name).write_text("")

    done = follow_hints(worker)

    assert rescued_file(worker, done, "feature.py") == "committed"
    assert done["kept_whole"] and Path(done["kept_directory"], "draft.py").read_text() == "precious"
    expire_kept_directories(worker.node)
    assert worker.pm.ctl_json("gc")["items"] == []


def expire_kept_directories(node):
    for path in node.home.glob(".local/state/orca/hosts/*/cleanups/*.json"):
        path.write_text(json.dumps({**json.loads(path.read_text()), "finished_at": 1}))


@needs_root
def test_files_of_root_are_skipped_and_named_by_cleanup_and_gc(sandbox, pm, project):
    node = sandbox.add_node(unprivileged=True, max_workers=3)
    node.write(".gitconfig", "[safe]\ndirectory = *\n", append=True)
    site = Site(pm, node, project)
    with pm.client(node.name) as client:
        docker, secret, plain = (Worker(site, client, name, name) for name in ("a", "b", "c"))
        (docker.path / "out").mkdir()
        (docker.path / "out/result").write_text("made in a container")
        (docker.path / "empty").mkdir()
        for name in ("README.md", "key"):
            (secret.path / name).unlink(missing_ok=True)
            (secret.path / name).write_text("only root reads this")
            (secret.path / name).chmod(0o600)
        plain.commit({".gitignore": "*.bin\n"})
        plain.write({"model.bin": "x"})
        first, second, third = (w.cleanup(force_with_reason="x") for w in (docker, secret, plain))

    site_root = Path(first.kept_directory)
    assert docker.on_pm("show", f"{first.rescue_refs[0].ref}:out/result") == "made in a container"
    assert os.listdir(site_root) == ["out"] and f"{site_root}/out " in first.warnings[0]
    assert second.kept == ["README.md", "key"] and not site.ledger()

    expire_kept_directories(node)
    collected = pm.ctl_json("gc", "-n", node.name, "--execute")
    removed = [item["path"] for item in collected["items"]]
    assert removed == [second.kept_directory, third.kept_directory]
    assert [left["path"] for left in collected["skipped"]] == [f"{site_root}/out"]


@needs_root
def test_files_of_root_do_not_keep_a_failed_spawn_from_being_undone(sandbox, pm, project):
    node = sandbox.add_node(unprivileged=True)
    node.write(".gitconfig", "[safe]\ndirectory = *\n", append=True)
    site = Site(pm, node, project)
    site.configure_project(
        setup_command="touch began; until test -e out/x; do sleep 0.05; done; false"
    )
    spawn = site.start_spawn("fix")
    wait_until(lambda: list(node.home.glob("*.worktrees/*/began")))
    [worktree] = node.home.glob("*.worktrees/*")
    (worktree / "out").mkdir()
    (worktree / "out/x").touch()

    assert spawn.wait(120) != 0
    assert site.traces()["branches"] == site.traces()["leases"] == 0 and not site.jobs()


def test_gc_removes_a_build_on_nfs(local):
    drive_node(local, NFS)
    unused = local.home / ".local/share/orca-fleet/builds/unused"
    local.write(unused / "manifest", "")
    local.ctl("gc", "--execute")
    assert not unused.exists()


def test_a_persons_shell_in_the_worktree_stops_an_unforced_cleanup(worker):
    worker.write({"src/a.py": "x"})
    worker.report("done")
    shell = worker.node.start("sh", cwd=worker.path / "src")

    refused = worker.pm.ctl_json("cleanup", "fix", code=1)["error"]

    assert refused["code"] == "WORKTREE_IN_USE" and f"sh (pid {shell.pid})" in refused["message"]
    assert worker.status().state == "running"
    assert f"pid {shell.pid}" in worker.cleanup(force_with_reason="they left").warnings[0]
    assert shell.poll() is None


def test_a_terminal_that_only_shows_the_worker_does_not_stop_a_cleanup(worker):
    worker.report("done")
    worker.node.start("tmux", "-C", "attach", "-t", "=fix", cwd=worker.path)
    wait_until(lambda: worker.node.tmux("list-clients"))
    assert worker.cleanup().state == "cleaned"


def test_a_slow_rescue_says_what_it_is_doing(worker):
    gate = worker.node.home / "gate"
    wait = f"for i in $(seq 100); do test -e {gate} && break; sleep 0.1; done; cat"
    worker.git("config", "filter.slow.clean", wait)
    worker.write({".gitattributes": "*.dat filter=slow\n", "large.dat": "x"})
    worker.report("done")

    cleanup = worker.pm.start("orca-ctl", "cleanup", "fix")

    assert any(b"reading the files in" in line for line in cleanup.stderr)
    gate.touch()
    assert cleanup.wait(120) == 0
