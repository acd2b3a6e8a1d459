"""Scratch machines: each a HOME, a tmux server and an environment built from nothing."""

import json
import os
import shlex
import shutil
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

from node_agent.protocol.backends import SPECS
from node_agent.protocol.config import POLICY_SCHEMA
from tests.support import builds, outside
from tests.support.waiting import wait_until

_TOOL_DIRECTORIES = [os.path.dirname(shutil.which(t) or "/usr/bin/") for t in ("tmux", "git")]
SYSTEM_PATH = ":".join(dict.fromkeys([*_TOOL_DIRECTORIES, "/usr/bin", "/bin"]))
NOBODY = 65534

_BACKENDS = list(SPECS)
# Whatever launched pytest is among the ancestors of every PM.
OPEN_POLICY = {
    "schema": POLICY_SCHEMA,
    "policy": "deny_by_default",
    "hosts": dict.fromkeys([*_BACKENDS[:-1], "hermes", "terminal", "script"], _BACKENDS),
    "remote_dispatch": {"enabled": True, "max_ttl_seconds": 300},
}
# The machine that runs the tests may be as busy as it likes.
ROOMY_ENTRY = {
    "enabled": True,
    "load_threshold": 10_000,
    "active_session_cap": 10_000,
    "min_free_disk_gb": 0,
    "min_free_memory_percent": 0,
    "connect_timeout_seconds": 60,
}
_COMMAND_SECONDS = 180


class Result(subprocess.CompletedProcess):
    @property
    def json(self):
        return json.loads(self.stdout)


class Machine:
    """`home` has a `bin` that comes first on the PATH, and a policy file that allows everything."""

    def __init__(self, name, directory, home=None, shell="bash"):
        self.name = name
        self.directory = directory
        self.home = home or directory / "home"
        self.config_dir = self.home / ".config/orca-fleet"
        self.policy_file = self.config_dir / "harness-backend-policy.json"
        self.started = []
        self.become = []
        for made in (self.home / "bin", directory / "tmp"):
            made.mkdir(parents=True, exist_ok=True)
        self.env = {"HOME": str(self.home), "SHELL": outside.program(shell)}
        self.set_env(
            PATH=f"{self.home}/bin:{SYSTEM_PATH}",
            LANG="en_US.UTF-8" if sys.platform == "darwin" else "C.UTF-8",
            TMPDIR=directory / "tmp",
            TMUX_TMPDIR=directory / "tmp",
            ORCA_HOST_ID=name,
            SPAWN_WORKER_MEM_BUDGET_BYTES=0,
            GIT_CONFIG_NOSYSTEM=1,
        )
        self.add_program("python3", Path(outside.PYTHON))
        self.write(self.policy_file, json.dumps(OPEN_POLICY))
        self.write(".gitconfig", "[user]\nname = Test\nemail = test@example.invalid\n")

    def set_env(self, **variables):
        """Set variables for commands, ssh sessions and login shells alike. None removes one."""
        self.env.update(variables)
        self.env = {key: str(value) for key, value in self.env.items() if value is not None}
        quoted = {key: shlex.quote(value) for key, value in self.env.items()}
        for dialect, line in (("sh", "export {}={}\n"), ("csh", "setenv {} {}\n")):
            self.write(f".env.{dialect}", "".join(line.format(*pair) for pair in quoted.items()))
        for profile, text in {
            ".profile": '. "$HOME/.env.sh"\n',
            ".zprofile": '. "$HOME/.env.sh"\n',
            ".login": 'source "$HOME/.env.csh"\n',
            ".config/fish/conf.d/env.fish": 'status is-login; and source "$HOME/.env.sh"\n',
        }.items():
            if not (self.home / profile).exists():
                self.write(profile, text)

    def write(self, path, content, append=False):
        """Write a file, by default under the home directory, and return its path."""
        path = self.home / path
        missing = [made for made in (path, *path.parents) if not made.exists()]
        path.parent.mkdir(parents=True, exist_ok=True)
        with open(path, "ab" if append else "wb") as file:
            file.write(content.encode() if isinstance(content, str) else content)
        for made in missing if self.become else []:
            os.chown(made, NOBODY, NOBODY)
        return path

    def add_program(self, name, program):
        """Put on the PATH a link to `program` (a Path), or a script (text; sh if it has no #!)."""
        path = self.home / "bin" / name
        path.unlink(missing_ok=True)
        if isinstance(program, Path):
            path.symlink_to(program)
        else:
            self.write(path, program if program.startswith("#!") else f"#!/bin/sh\n{program}")
            path.chmod(0o755)
        return path

    def install(self):
        """Give it the current build, much faster than orca-ctl would."""
        builds.copy_installation(self.home, self.home / "bin/python3")

    def start(self, *argv, env=None, cwd=None, **options):
        """Start a command with pipes and no terminal. The sandbox ends it if the test does not."""
        pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
        changed = {**self.env, **(env or {})}
        process = subprocess.Popen(
            [*self.become, *(word if isinstance(word, bytes) else str(word) for word in argv)],
            env={key: str(value) for key, value in changed.items() if value is not None},
            cwd=cwd or self.home,
            **{"start_new_session": True, **pipes, **options},
        )
        self.started.append(process)
        return process

    def run(self, *argv, code=0, input=b"", text=True, timeout=_COMMAND_SECONDS, **options):
        """Run a command, which must exit with `code` (None for any) and show no traceback."""
        process = self.start(*argv, **options)
        given = input.encode() if isinstance(input, str) else input
        stdout, stderr = (said or b"" for said in process.communicate(given, timeout))
        return _checked(argv, process.returncode, stdout, stderr, code, text)

    def run_detached(self, *argv, code=0, terminal=False, env=None, cwd=None):
        """Like `run`, but with no ancestor of ours: to the policy a `script`, or a `terminal`."""
        outputs = self.directory / f"detached-{len(self.started)}"
        outputs.mkdir()
        helper = Path(__file__).with_name("detach.py")
        self.run(outside.PYTHON, "-IS", helper, outputs, int(terminal), *argv, env=env, cwd=cwd)
        wait_until((outputs / "code").exists, f"{argv} to end", _COMMAND_SECONDS)
        status, stdout, stderr = ((outputs / part).read_bytes() for part in ("code", "out", "err"))
        return _checked(argv, int(status), stdout, stderr, code, True)

    def sh(self, script, **options):
        """The output of a shell script."""
        return self.run("sh", "-ec", script, **options).stdout.strip()

    def git(self, repository, *arguments, **options):
        return self.run("git", "-C", repository, *arguments, **options).stdout.strip()

    def tmux(self, *arguments, **options):
        return self.run("tmux", *arguments, **options).stdout.strip()

    def orca_node(self, *arguments, **options):
        return self.run(self.home / ".local/bin/orca-node", *arguments, **options)


class Pm(Machine):
    """The project manager's machine, which is also the node `local`."""

    def __init__(self, directory):
        super().__init__("local", directory)
        self.config_file = self.config_dir / "orchestration-personal.json"
        # No alias that a test makes up can lead off this machine.
        self.ssh_config = self.write(".ssh/config", "Host *\nProxyCommand false\n")
        self.set_env(ORCA_SSH_CONFIG=self.ssh_config)
        builds.seed_cache(self.home)
        self.add_program(
            "orca-ctl",
            f"#!{sys.executable}\nimport sys\nsys.path[0] = {str(outside.CHECKOUT)!r}\n"
            "from controller.main import main\nmain()\n",
        )

    def install(self):
        builds.copy_installation(self.home, outside.PYTHON)

    def ctl(self, *arguments, **options):
        """Run orca-ctl. It must exit with `code`, by default 0. See `Machine.run`."""
        return self.run("orca-ctl", *arguments, **options)

    def ctl_json(self, command, *arguments, **options):
        return self.ctl("--json", command, *arguments, **options).json

    def configure(self, name, **entry):
        """Add keys to a node's entry in the config."""
        config = json.loads(self.config_file.read_text()) if self.config_file.exists() else {}
        config.setdefault("remote_nodes", {}).setdefault(name, {}).update(entry)
        self.write(self.config_file, json.dumps(config, indent=2, default=str))

    def in_process(self):
        """A context in which this process has the PM's environment, as the Python client needs."""
        return outside.environment(self.env)

    @contextmanager
    def client(self, name):
        """An in-process `Node`. Its `notes` are what it was asked to show."""
        from controller import Node

        notes = []
        with self.in_process(), Node(name, notify=notes.append) as node:
            node.notes = notes
            yield node


def _checked(argv, returncode, stdout, stderr, code, text):
    out, err = stdout.decode(errors="replace"), stderr.decode(errors="replace")
    story = f"{argv!s:.500} exited {returncode}\nstdout: {out[-3000:]}\nstderr: {err[-3000:]}"
    assert code in (None, returncode), story
    our_traceback = "Traceback (most" in err and ("controller/" in err or "node_agent/" in err)
    assert not our_traceback, story
    return Result(argv, returncode, out if text else stdout, err)
