"""Three nodes and several controllers in one sandbox, running copies of the product's sources."""

import json
import os
import shutil
import sys
from contextlib import ExitStack, suppress
from functools import partial
from pathlib import Path

import psutil

from campaign import disks
from campaign.moments import Link
from tests.support import outside, repositories
from tests.support.machines import ROOMY_ENTRY, Pm
from tests.support.sandbox import Sandbox

LEASE_LIMITS = {"n1": 1, "n2": 2, "n3": 2}
CONTROLLERS = 4
RELEASES = 3
PROVIDER = "acme"
# A patch wants 256 MiB free beside its backups.
_NODE_MEGABYTES = 320
_PM_MEGABYTES = 32

_ORCA_CTL = """#!{python}
import sys
sys.path[:1] = [{release!r}, {programs!r}]
import os, tripwire
tripwire.install(os.path.dirname(os.environ["HOME"]), lambda target: True)
tripwire.count_printing()
from controller.main import main
main()
"""


class World:
    """`alter` may change the copy of the sources from which every release is made."""

    def __init__(self, alter=None):
        self.key = f"sk-{os.urandom(16).hex()}"
        # The files that a fault has damaged, each with its bytes before and after.
        self.damaged = {}
        self.is_interrupted = False
        with ExitStack() as self._closing:
            self.sandbox = self._closing.enter_context(Sandbox())
            self.root = self.sandbox.root
            self.programs = shutil.copytree(Path(__file__).with_name("programs"), self.root / "bin")
            (self.root / "diaries").mkdir()
            self.releases = [self._make_release(number, alter) for number in range(RELEASES)]
            files = {"README.md": "A project.\n", ".gitignore": "*.ignored\n"}
            repositories.make_project(self.sandbox, files=files)
            self.nodes = [self._add_node(name, limit) for name, limit in LEASE_LIMITS.items()]
            self.pms = [self._add_pm(f"c{number + 1}") for number in range(CONTROLLERS)]
            self._closing = self._closing.pop_all()

    def interrupt(self):
        """End the commands in progress, and allow no more."""
        self.is_interrupted = True
        for pm in self.pms:
            for process, role in pm.processes():
                if role == "controller":
                    self.kill(pm, process.pid)

    def close(self):
        self._closing.close()

    def processes(self, machine):
        """The processes whose HOME is this machine's, each with its role."""
        found = []
        for pid in psutil.pids():
            with suppress(psutil.Error, OSError):
                process = psutil.Process(pid)
                if _is_at_home(process, machine):
                    found.append((process, _role(process)))
        return found

    def kill(self, machine, pid):
        """SIGKILL, on proof that the process is this machine's. False if it had gone."""
        with suppress(psutil.Error, OSError):
            process = psutil.Process(pid)
            if _is_at_home(process, machine):
                process.kill()
                return True
        return False

    def _make_release(self, number, alter):
        release = self.root / f"release{number}"
        for package in ("controller", "node_agent"):
            shutil.copytree(outside.CHECKOUT / package, release / package)
        shutil.copy(outside.CHECKOUT / "build/node-pins.txt", release / "controller")
        if number:
            (release / "node_agent/release.py").write_text(f"NUMBER = {number}\n")
        if alter:
            alter(release)
        script = _ORCA_CTL.format(
            python=sys.executable, release=str(release), programs=str(self.programs)
        )
        (release / "orca-ctl").write_text(script)
        (release / "orca-ctl").chmod(0o755)
        return release

    def _add_node(self, name, lease_limit):
        disk = self._add_disk(self.root / "nodes" / name, _NODE_MEGABYTES, lambda: node)
        node = self.sandbox.add_node(name, installed=False, configured=False)
        tripwire = (self.programs / "tripwire.py").read_text()
        node.add_program("python3", f"#!{outside.PYTHON} -IS\n{tripwire}")
        config = {"concurrency": {"max_per_provider": lease_limit}}
        node.write(node.config_dir / "orchestration-personal.json", json.dumps(config))
        provider = {"env": {"ANTHROPIC_AUTH_TOKEN": self.key}}
        node.write(node.config_dir / f"{PROVIDER}.settings.json", json.dumps(provider)).chmod(0o600)
        node.lease_limit = lease_limit
        return self._furnish(node, disk)

    def _add_pm(self, name):
        disk = self._add_disk(self.root / name, _PM_MEGABYTES, lambda: pm)
        pm = Pm(self.root / name)
        pm.name, pm.release, pm.links = name, 0, {}
        # They share one cache, so that each release is built once.
        shutil.rmtree(pm.home / ".cache")
        (pm.home / ".cache").symlink_to(self.sandbox.pm.home / ".cache")
        for node in self.nodes:
            node.relay = pm.links[node.name] = Link(node.port)
            self._closing.callback(node.relay.close)
            pm.ssh_config.write_text(node.host_entry() + pm.ssh_config.read_text())
            pm.configure(node.name, **ROOMY_ENTRY, remote_root=node.project, max_workers=2)
        return self._furnish(pm, disk)

    def _add_disk(self, directory, megabytes, machine):
        disk = disks.make(directory / "home", megabytes, lambda: self.processes(machine()))
        self._closing.callback(disk.close)
        return disk

    def _furnish(self, machine, disk):
        machine.disk = disk
        machine.project = machine.home / "project"
        machine.processes = partial(self.processes, machine)
        machine.run("git", "clone", "-q", self.root / "origins/project.git", machine.project)
        (machine.directory / "orders").mkdir()
        return machine


def _is_at_home(process, machine):
    with open(f"/proc/{process.pid}/environ", "rb") as file:
        return b"\0HOME=%s\0" % bytes(machine.home) in b"\0" + file.read()


def _role(process):
    words = process.cmdline()
    if process.name() == "tmux: server":
        return "tmux"
    if process.name() == "orca-ctl":
        return "controller"
    if process.name() == "python3" and "supervise" in words:
        return "supervisor"
    return "server" if process.name() == "python3" and "serve" in words else "other"
