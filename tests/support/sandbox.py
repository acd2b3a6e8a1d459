"""A PM and its nodes in one scratch directory, and the ending of all that was started there."""

import os
import shutil
import subprocess
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import psutil

from tests.support.machines import ROOMY_ENTRY, Pm
from tests.support.relay import Relay
from tests.support.slurm import Cluster
from tests.support.sshd import SshNode, make_key
from tests.support.waiting import wait_until

_LEAK_SECONDS = 20


class Sandbox:
    def __init__(self):
        self._began = time.time()
        # Short, because the paths of ssh's and tmux's sockets have little room.
        self.root = Path(tempfile.mkdtemp(prefix="ot-", dir="/tmp")).resolve()
        self.root.chmod(0o755)
        self.pm = Pm(self.root / "pm")
        self.nodes = []
        self.cluster = None

    def add_local(self, **entry):
        """Make the PM's own machine ready as the node `local`."""
        self.pm.install()
        self.pm.configure("local", **{**ROOMY_ENTRY, **entry})
        return self.pm

    def add_node(
        self,
        name="gpu1",
        *,
        shell="bash",
        home=None,
        installed=True,
        configured=True,
        unprivileged=False,
        relay=False,
        **entry,
    ):
        """A node behind sshd, known to the PM by the alias `name`.

        `home` is a name for its home directory, or another node's home to share, as over NFS.
        With `relay`, the PM reaches it through `node.relay`. `entry` goes into the PM's config.
        """
        key = self.root / "key"
        if not key.exists():
            make_key(key)
        directory = self.root / "nodes" / name
        node = SshNode(name, directory, key, directory / (home or "home"), shell)
        self.nodes.append(node)
        if unprivileged and os.getuid() == 0:
            node.drop_privileges()
        elif installed and not home:
            node.install()
        node.start_sshd()
        node.relay = Relay(node.port) if relay else None
        self.pm.ssh_config.write_text(node.host_entry() + self.pm.ssh_config.read_text())
        if configured:
            self.pm.configure(name, **{**ROOMY_ENTRY, **entry})
        return node

    def add_cluster(self, **settings):
        """Start a Slurm cluster, which is then `self.cluster`. `settings` go into slurm.conf."""
        self.cluster = Cluster(self.root / "slurm", **settings)
        self.cluster.start()
        return self.cluster

    def add_login_node(self, name="hpc", runner="slurm", **options):
        """A node from which to use the cluster, which is started if need be. See `add_node`."""
        cluster = self.cluster or self.add_cluster()
        node = self.add_node(name, **options)
        cluster.admit(node)
        if runner:
            node.write(node.config_dir / "orchestration-personal.json", f'{{"runner": "{runner}"}}')
        return node

    def processes(self):
        """The live processes that were given a HOME in this sandbox."""
        return [process for process, _ in self._processes_with_environments()]

    def close(self):
        """End jobs and connections. Anything else that then stays alive is a leak."""
        try:
            if self.cluster:
                self.cluster.close()
            self._hang_up()
            wait_until(lambda: not self._kill_jobs(), "the jobs to die")
            with suppress(AssertionError):
                wait_until(lambda: not self.processes(), timeout=_LEAK_SECONDS)
            leaks = _kill(self.processes())
            assert not leaks, f"processes were left behind: {leaks}"
        finally:
            subprocess.run(["chmod", "-R", "u+rwX", self.root], capture_output=True)
            shutil.rmtree(self.root, ignore_errors=True)

    def __enter__(self):
        return self

    def __exit__(self, *_exception):
        self.close()

    def _hang_up(self):
        for machine in (self.pm, *self.nodes):
            for process in machine.started:
                process.kill()
                process.wait()
                for pipe in filter(None, (process.stdin, process.stdout, process.stderr)):
                    with suppress(OSError):
                        pipe.close()
        # ssh's masters end with their connections.
        for node in self.nodes:
            if node.relay:
                node.relay.close()
            node.stop_sshd()

    def _kill_jobs(self):
        doomed = []
        for process, environment in self._processes_with_environments():
            with suppress(psutil.NoSuchProcess):
                in_a_job = "ORCA_JOB_ID" in environment or "TMUX" in environment
                if in_a_job or process.name().startswith("tmux"):
                    doomed += [process, *process.children(recursive=True)]
        return _kill(doomed)

    def _processes_with_environments(self):
        for pid in psutil.pids():
            with suppress(psutil.Error, OSError):
                process = psutil.Process(pid)
                # Start times are reckoned from the boot, and so can be a little off.
                if process.create_time() > self._began - 60:
                    environment = process.environ()
                    if environment.get("HOME", "").startswith(f"{self.root}/"):
                        yield process, environment


def _kill(processes):
    killed = []
    for process in processes:
        with suppress(psutil.NoSuchProcess):
            command = process.cmdline()
            process.kill()
            killed.append(command)
    return killed
