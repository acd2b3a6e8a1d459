"""Three nodes, a Slurm cluster and several controllers, running copies of the product's sources."""

import json
import os
import shutil
import sys
import threading
import uuid
from contextlib import ExitStack
from functools import partial
from pathlib import Path

from campaign import disks, processes
from campaign.moments import Link
from campaign.slurm import UnreliableCluster
from node_agent.workers.sandbox import levels
from tests.support import agent_workers, outside, release_0_1, repositories
from tests.support.machines import ROOMY_ENTRY, Pm
from tests.support.model_server import ModelServer
from tests.support.nvidia_smi import FakeGpus
from tests.support.sandbox import Sandbox

LOGIN_NODE = "hpc"
LEASE_LIMITS = {"n1": 1, "n2": 2, "n3": 2, LOGIN_NODE: 1}
CONTROLLERS = 4
# Two builds of today's code, which differ by one file, and release 0.1.
CURRENT_RELEASES = ("current", "next")
OLD_RELEASE = "0.1"
# Workers that hold a lease for a whole round have their own providers, so that the queue moves.
LONG_PROVIDER, BRIEF_PROVIDER, AGENT_PROVIDER = "acme", "bulk", "scripted"
# A patch wants 256 MiB free beside its backups.
_NODE_MEGABYTES = 400
_PM_MEGABYTES = 48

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
    """`alter` may change the copy of the sources from which the current releases are made."""

    def __init__(self, alter=None):
        self.key = f"sk-{os.urandom(16).hex()}"
        # The files that a fault has damaged, each with its bytes before and after.
        self.damaged = {}
        self.is_interrupted = False
        self.has_bubblewrap = levels.find().level == "bubblewrap"
        with ExitStack() as self._closing:
            self.model = self._closing.enter_context(ModelServer())
            self.sandbox = self._closing.enter_context(Sandbox())
            self.root = self.sandbox.root
            self.programs = shutil.copytree(Path(__file__).with_name("programs"), self.root / "bin")
            self.diaries = self.root / "diaries"
            self.diaries.mkdir()
            self.releases = {name: self._make_release(name, alter) for name in CURRENT_RELEASES}
            self.releases[OLD_RELEASE] = self._add_old_release()
            files = {"README.md": "A project.\n", ".gitignore": "*.ignored\n"}
            repositories.make_project(self.sandbox, files=files)
            self.cluster = UnreliableCluster(self.sandbox.add_cluster())
            self.nodes = [self._add_node(name, limit) for name, limit in LEASE_LIMITS.items()]
            for node in self.nodes:
                self.sandbox.pm.configure(node.name, **ROOMY_ENTRY)
            self.pms = [self._add_pm(f"c{number + 1}") for number in range(CONTROLLERS)]
            self._closing = self._closing.pop_all()

    def interrupt(self):
        """End the commands in progress, and allow no more."""
        self.is_interrupted = True
        for pm in self.pms:
            for process, role in pm.processes():
                if role == "controller":
                    processes.kill(pm, process.pid)

    def close(self):
        self._closing.close()

    def reboot(self, node):
        """Drop its connections, end all its processes at once, and give it a new boot id."""
        with node.rebooting:
            node.boot_id = str(uuid.uuid4())
            node.stop_sshd()
            processes.kill_all(node)
            (node.directory / "boot_id").write_text(f"{node.boot_id}\n")
            for sockets in (node.directory / "tmp").glob("tmux-*"):
                shutil.rmtree(sockets)
            node.start_sshd()

    def _make_release(self, name, alter):
        release = self.root / f"release-{name}"
        for package in ("controller", "node_agent"):
            shutil.copytree(outside.CHECKOUT / package, release / package)
        shutil.copy(outside.CHECKOUT / "build/node-pins.txt", release / "controller")
        if name != CURRENT_RELEASES[0]:
            (release / "node_agent/release.py").write_text(f"NAME = {name!r}\n")
        if alter:
            alter(release)
        return self._add_controller(name, release)

    def _add_old_release(self):
        cache = self.sandbox.pm.home / ".cache/orca-fleet"
        shutil.copytree(release_0_1.checkout() / "cache", cache, dirs_exist_ok=True)
        return self._add_controller(OLD_RELEASE, release_0_1.checkout())

    def _add_controller(self, name, sources):
        program = self.root / f"controller-{name}" / "orca-ctl"
        program.parent.mkdir()
        paths = {"release": str(sources), "programs": str(self.programs)}
        program.write_text(_ORCA_CTL.format(python=sys.executable, **paths))
        program.chmod(0o755)
        return program

    def _add_node(self, name, lease_limit):
        disk = self._add_disk(self.root / "nodes" / name, _NODE_MEGABYTES, lambda: node)
        add = self.sandbox.add_login_node if name == LOGIN_NODE else self.sandbox.add_node
        node = add(name, installed=False, configured=False)
        node.is_login_node = name == LOGIN_NODE
        tripwire = (self.programs / "tripwire.py").read_text()
        node.add_program("python3", f"#!{outside.PYTHON} -IS\n{tripwire}")
        node.add_program("codebuddy", 'eval "$JOB"')
        FakeGpus(node, 2)
        config = {
            "concurrency": {"max_per_provider": lease_limit, "worker_memory_bytes": 0},
            "runner": "slurm" if node.is_login_node else "tmux",
            "sandbox_writable": [str(self.diaries)],
            "sandbox_readable": [str(self.programs)],
        }
        node.write(node.config_dir / "orchestration-personal.json", json.dumps(config))
        for provider in (LONG_PROVIDER, BRIEF_PROVIDER, AGENT_PROVIDER):
            agents = ("claude-code", "codex")
            agent_workers.equip(node, self.model, *agents, provider=provider, key=self.key)
            (node.config_dir / f"{provider}.settings.json").chmod(0o600)
        node.lease_limit, node.long_workers, node.ended_stories = lease_limit, [], []
        node.boot_id, node.rebooting = str(uuid.uuid4()), threading.Lock()
        (node.directory / "boot_id").write_text(f"{node.boot_id}\n")
        return self._equip(node, disk)

    def _add_pm(self, name):
        disk = self._add_disk(self.root / name, _PM_MEGABYTES, lambda: pm)
        pm = Pm(self.root / name)
        pm.name, pm.links, pm.events = name, {}, {}
        # The release that it has installed, and whether it has gone back to 0.1 for now.
        pm.release, pm.is_downgraded = CURRENT_RELEASES[0], False
        # They share one cache, so that each release is built once.
        shutil.rmtree(pm.home / ".cache")
        (pm.home / ".cache").symlink_to(self.sandbox.pm.home / ".cache")
        for node in self.nodes:
            node.relay = pm.links[node.name] = Link(node.port)
            self._closing.callback(node.relay.close)
            pm.ssh_config.write_text(node.host_entry() + pm.ssh_config.read_text())
            pm.configure(node.name, **ROOMY_ENTRY, remote_root=node.project, max_workers=6)
        return self._equip(pm, disk)

    def _add_disk(self, directory, megabytes, machine):
        disk = disks.make(directory / "home", megabytes, lambda: processes.with_roles(machine()))
        self._closing.callback(disk.close)
        return disk

    def _equip(self, machine, disk):
        machine.disk = disk
        machine.project = machine.home / "project"
        machine.processes = partial(processes.with_roles, machine)
        machine.command_lines = partial(processes.command_lines, machine)
        machine.run("git", "clone", "-q", self.root / "origins/project.git", machine.project)
        (machine.directory / "orders").mkdir()
        return machine
