"""What differs on a Mac's disks and network, with Linux made to look like one."""

import errno
import fcntl
import os
import sys
from pathlib import Path

import pytest

from controller.bootstrap import installer
from node_agent.system import disk, paths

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
