"""What differs on a Mac's disks and network, with Linux made to look like one."""

import errno
import fcntl
import os
import sys
from pathlib import Path

import pytest

from controller import OrcaError
from controller.archive import installer
from node_agent.system.store import disk, paths
from tests.support.workers import Site

F_FULLFSYNC = 51


def test_builds_are_still_found_after_the_host_name_has_changed(pm, monkeypatch):
    with pm.in_process(), monkeypatch.context() as patched:
        patched.setattr(sys, "platform", "darwin")
        os.environ["ORCA_SEARCH_PATH"] = os.environ["PATH"]
        installation = installer.Installation("build", "build")
        pm.write(installation.build / "site-packages/node_agent/boot.py", "print('started')")
        installation._record_launchers()
        assert Path(paths.launchers_dir(), "tools.json").exists()

    pm.add_program("uname", "echo on-another-network.local")

    assert pm.orca_node().stdout == "started\n"


@pytest.mark.parametrize("is_supported", [True, False])
def test_a_sync_flushes_the_drive_where_the_file_system_can(monkeypatch, tmp_path, is_supported):
    calls = []

    def full_sync(_fd, command):
        calls.append(command)
        if not is_supported:
            raise OSError(errno.ENOTSUP, "Operation not supported")

    with monkeypatch.context() as patched:
        patched.setattr(sys, "platform", "darwin")
        patched.setattr(fcntl, "F_FULLFSYNC", F_FULLFSYNC, raising=False)
        patched.setattr(fcntl, "fcntl", full_sync)
        patched.setattr(os, "fsync", lambda _fd: calls.append("fsync"))
        disk.sync_directory(str(tmp_path))

    assert calls == ([F_FULLFSYNC] if is_supported else [F_FULLFSYNC, "fsync"])


def ignore_case(machine, repository):
    """Make `head` find git's HEAD, which is how such a disk is recognised."""
    machine.sh("ln -s HEAD .git/head", cwd=repository)


@pytest.mark.parametrize(
    ("on_the_pm", "session", "branch", "code"),
    [
        (True, "Fix", "other", "SESSION_TAKEN"),
        (True, "other", "Fix", "SESSION_TAKEN"),
        (False, "other", "Fix", "BRANCH_EXISTS"),
    ],
)
def test_a_worker_whose_name_differs_only_in_case_is_refused(
    local, local_client, project, on_the_pm, session, branch, code
):
    site = Site(local, local, project)
    site.call(local_client, "fix")
    ignore_case(local, project if on_the_pm else site.root)

    assert site.refused(local_client, session, branch=branch).code == code

    site.assert_workers(1)


def test_a_pull_does_not_put_one_file_over_another_of_the_same_letters(
    local, local_client, monkeypatch
):
    def exists_in_any_case(path):
        directory, name = os.path.split(path)
        return os.path.isdir(directory) and name.lower() in map(str.lower, os.listdir(directory))

    for name in ("Notes", "notes", "other"):
        local.write(f"source/{name}", name)
    monkeypatch.setattr(os.path, "lexists", exists_in_any_case)

    with pytest.raises(OrcaError, match="would replace Notes"):
        local_client.pull("source", local.home / "copy")

    assert sorted(os.listdir(local.home / "copy")) == ["Notes", "other"]
