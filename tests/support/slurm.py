"""A real Slurm cluster on loopback: munged, slurmctld and two compute nodes with fake GPUs."""

import ipaddress
import json
import os
import pwd
import shlex
import socket
import subprocess
import sys
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil

from tests.support import outside
from tests.support.machines import SYSTEM_PATH
from tests.support.sshd import free_port
from tests.support.waiting import wait_until

COMPUTE_NODES = ("c1", "c2")
CPUS, GPUS, MEMORY_MIB = 4, 2, 4096  # Of each compute node.
PROGRAMS = ("sbatch", "squeue", "scancel", "scontrol", "sacct", "sinfo", "srun")

_SETTINGS = {
    "ClusterName": "scratch",
    # Without these, every daemon and srun would listen on all of the machine's addresses.
    "CommunicationParameters": "NoCtldInAddrAny,NoInAddrAny",
    "ProctrackType": "proctrack/linuxproc",
    "TaskPlugin": "task/none",
    "JobAcctGatherType": "jobacct_gather/none",
    "MpiDefault": "none",
    "MailProg": "/bin/true",
    "SelectType": "select/cons_tres",
    "SelectTypeParameters": "CR_CPU_Memory",
    "DefMemPerCPU": 256,
    "GresTypes": "gpu",
    "SlurmdParameters": "config_overrides",
    "SchedulerParameters": "batch_sched_delay=0,sched_interval=1",
    "ReturnToService": 2,
}


class Cluster:
    """`settings` are lines of slurm.conf, such as `MinJobAge=2`. See `Sandbox.add_cluster`.

    The partition `main` is the default, and `short` allows five minutes. There is no accounting.
    """

    def __init__(self, directory, **settings):
        self.directory = directory
        self.conf = directory / "slurm.conf"
        self.bin = directory / "bin"
        self._settings = settings
        self._real = {name: outside.program(name) for name in PROGRAMS}
        self._env = {"HOME": str(directory), "PATH": SYSTEM_PATH, "SLURM_CONF": str(self.conf)}
        self._daemons = {}
        self._subreaper = None

    def start(self):
        _require_loopback_hostname()
        for made in (self.bin, self.directory / "state"):
            made.mkdir(parents=True)
        for name in PROGRAMS:
            self.wrap(name)
        self._write_node_files()
        for _ in range(5):  # Another process may take a free port before a daemon does.
            if self._comes_up():
                return
            self.close()
        raise AssertionError(f"Slurm did not start:\n{self.logs()}")

    def close(self):
        """Kill the daemons and every process of every job."""
        if self._subreaper:
            self._subreaper.communicate()
        self._subreaper, self._daemons = None, {}

    def admit(self, machine):
        """Make `machine` a login node. As on real clusters, only a login shell finds Slurm.

        Elsewhere SLURM_CONF names an empty file, so a program started there fails at once. With
        no SLURM_CONF it would look for a controller through DNS.
        """
        machine.set_env(SLURM_CONF=os.devnull)
        exports = f'export SLURM_CONF={self.conf} PATH="{self.bin}:$PATH"\n'
        for profile in (".profile", ".zprofile"):
            if exports not in (machine.home / profile).read_text():
                machine.write(profile, exports, append=True)

    def run(self, program, *arguments, code=0, input=""):
        """Run one of Slurm's programs, uncounted, and return its output. `code` may be None."""
        argv = [self._real[program], *map(str, arguments)]
        done = subprocess.run(
            argv, env=self._env, cwd=self.directory, input=input, capture_output=True, text=True
        )
        assert code in (None, done.returncode), f"{argv} exited {done.returncode}: {done.stderr}"
        return done.stdout.strip()

    def jobs(self):
        """The state of each job and array task that Slurm still remembers, by its id."""
        listed = self.run("squeue", "--noheader", "--array", "--states=all", "--format=%i %T")
        return dict(line.split() for line in listed.splitlines())

    def calls(self, program):
        """The arguments of each call of `program` from a login environment, as lines of text."""
        record = self.directory / f"{program}.calls"
        return record.read_text().split("\0")[:-1] if record.exists() else []

    def wrap(self, program, script='exec "$real" "$@"'):
        """Have login nodes run the sh `script` for `program`, with the true one in `$real`."""
        wrapper = self.bin / f"{program}.new"
        wrapper.write_text(
            f'#!/bin/sh\n[ "$SLURM_CONF" = {self.conf} ] || '
            f'{{ echo "{program}: SLURM_CONF does not name the test cluster" >&2; exit 99; }}\n'
            f"printf '%s\\0' \"$*\" >>{self.directory}/{program}.calls\n"
            f"real={shlex.quote(self._real[program])}\n{script}\n"
        )
        wrapper.chmod(0o755)
        wrapper.rename(self.bin / program)

    def stop_controller(self):
        """Shut slurmctld down. It saves its state, and jobs run on."""
        controller = self._daemons.pop("slurmctld")
        controller.terminate()
        wait_until(lambda: not controller.is_running(), "slurmctld to exit")

    def start_controller(self):
        self._start("slurmctld", "slurmctld", "-D")
        wait_until(lambda: "is UP" in self.run("scontrol", "ping", code=None), "slurmctld")

    @contextmanager
    def frozen_controller(self):
        """Meanwhile slurmctld takes connections but answers none. It serves them afterwards."""
        controller = self._daemons["slurmctld"]
        controller.suspend()
        try:
            yield
        finally:
            controller.resume()

    def processes_on(self, compute_node):
        """The processes of jobs on a compute node."""
        found = []
        for process in psutil.Process(self._subreaper.pid).children(recursive=True):
            with suppress(psutil.Error, OSError):
                if process.environ().get("SLURMD_NODENAME") == compute_node:
                    found.append(process)
        return found

    def logs(self):
        return "\n".join(
            f"{log.name}:\n{log.read_text()[-2000:]}" for log in self.directory.glob("*.log")
        )

    def _comes_up(self):
        self._write_conf()
        self._subreaper = subprocess.Popen(
            [sys.executable, "-I", Path(__file__).with_name("subreaper.py")],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
            env=self._env,
            cwd=self.directory,
            start_new_session=True,
        )
        munge = self.directory / "munge"
        munge.with_suffix(".socket").unlink(missing_ok=True)
        files = [f"--{kind}-file={munge}.{kind}" for kind in ("key", "pid", "seed")]
        self._start("munged", "munged", "-F", "--force", f"--socket={munge}.socket", *files)
        wait_until(munge.with_suffix(".socket").exists, "munged")
        self._start("slurmctld", "slurmctld", "-D", "-c")
        wait_until(lambda: self._one_died() or "is UP" in self.run("scontrol", "ping", code=None))
        for name in COMPUTE_NODES:
            self._start(name, "slurmd", "-D", "-N", name)
        wait_until(lambda: self._one_died() or self._all_idle(), "the compute nodes")
        return not self._one_died()

    def _one_died(self):
        return not all(daemon and daemon.is_running() for daemon in self._daemons.values())

    def _all_idle(self):
        states = self.run("sinfo", "--noheader", "--Node", "--format=%T", code=None)
        return set(states.split()) == {"idle"}

    def _start(self, name, program, *arguments):
        request = [f"{self.directory}/{name}.log", outside.program(program), *arguments]
        print(json.dumps(request), file=self._subreaper.stdin, flush=True)
        try:
            self._daemons[name] = psutil.Process(int(self._subreaper.stdout.readline()))
        except psutil.NoSuchProcess:
            self._daemons[name] = None

    def _write_conf(self):
        here, user = self.directory, pwd.getpwuid(os.getuid()).pw_name
        settings = {
            **_SETTINGS,
            "SlurmctldHost": f"{socket.gethostname().partition('.')[0]}(127.0.0.1)",
            "SlurmctldPort": free_port(),
            "SlurmUser": user,
            "SlurmdUser": user,
            "AuthInfo": f"socket={here}/munge.socket",
            "StateSaveLocation": f"{here}/state",
            "SlurmctldPidFile": f"{here}/slurmctld.pid",
            "SlurmdPidFile": f"{here}/%n/slurmd.pid",
            "SlurmdSpoolDir": f"{here}/%n/spool",
            "TaskProlog": f"{here}/task-prolog",
            **self._settings,
        }
        lines = [f"{key}={value}" for key, value in settings.items()]
        lines += [
            f"NodeName={name} NodeAddr=127.0.0.1 Port={free_port()} CPUs={CPUS} "
            f"RealMemory={MEMORY_MIB} Gres=gpu:{GPUS}"
            for name in COMPUTE_NODES
        ]
        lines += [
            "PartitionName=main Nodes=ALL Default=YES",
            "PartitionName=short Nodes=ALL MaxTime=5",
        ]
        self.conf.write_text("\n".join(lines) + "\n")

    def _write_node_files(self):
        here = self.directory
        (here / "munge.key").write_bytes(os.urandom(128))
        (here / "munge.key").chmod(0o600)
        for name in COMPUTE_NODES:
            for made in ("spool", "tmp"):
                (here / name / made).mkdir(parents=True)
        # Slurm sets CUDA_VISIBLE_DEVICES only for a GPU whose file is a device.
        for index, device in enumerate(["/dev/null", "/dev/zero"][:GPUS]):
            (here / f"gpu{index}").symlink_to(device)
        (here / "gres.conf").write_text(f"Name=gpu File={here}/gpu[0-{GPUS - 1}]\n")
        # slurmd insists on a cgroup plugin. This one touches nothing until it is used.
        (here / "cgroup.conf").write_text(f"CgroupPlugin=cgroup/v1\nCgroupMountpoint={here}/none\n")
        # To a job, each compute node is another host, with a temporary directory of its own.
        (here / "task-prolog").write_text(
            '#!/bin/sh\necho "export ORCA_HOST_ID=$SLURMD_NODENAME"\n'
            f'echo "export TMPDIR={here}/$SLURMD_NODENAME/tmp"\n'
            f'echo "export TMUX_TMPDIR={here}/$SLURMD_NODENAME/tmp"\n'
        )
        (here / "task-prolog").chmod(0o755)


def _require_loopback_hostname():
    """Slurm listens on the address of the host's name, which must not be reachable from outside."""
    name = socket.gethostname()
    listed = [
        line.partition("#")[0].split() for line in Path("/etc/hosts").read_text().splitlines()
    ]
    addresses = [words[0] for words in listed if name in words[1:]]
    if not addresses or not all(ipaddress.ip_address(a).is_loopback for a in addresses):
        outside.give_up(f"/etc/hosts does not give the host name {name} a loopback address")
