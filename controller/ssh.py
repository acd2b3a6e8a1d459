"""Starting the process at the other end of a channel: ssh, or a plain shell for the node `local`.

The command line gets here before it imports msgspec or click, so this module imports little.
"""

import _thread
import os
import stat
import time

from controller.archive.sources import build_id
from node_agent.protocol import digests
from node_agent.system.store import paths

LOCAL = "local"

_MAX_NAME_CHARS = 100
# A socket's path has 103 bytes on macOS, of which %C takes 40, ssh 17 and our prefix 10.
_MAX_SOCKET_DIRECTORY_CHARS = 36
_MASTER_CHECK_SECONDS = 3
_REFUSE_PROMPT = f"{os.path.dirname(os.path.abspath(__file__))}/refuse_prompt.sh"


def is_node_name(text: str) -> bool:
    fits = text.isascii() and len(text) <= _MAX_NAME_CHARS
    return fits and _is_made_of(text[:1], "_") and _is_made_of(text, "_.@+-")


def is_ssh_alias(text: str) -> bool:
    """Return whether ssh would take `text` for a host, and never for an option."""
    return _is_made_of(text[:1], "_[") and _is_made_of(text, "_.@+:%/[]-")


def _is_made_of(text: str, marks: str) -> bool:
    """Return whether `text` is one or more letters, digits and `marks`. `re` is slow to import."""
    return bool(text) and all(char.isalnum() or char in marks for char in text)


class Endpoint:
    """How to reach one node. The caller has checked `alias` with `is_ssh_alias`."""

    def __init__(self, name: str, alias: str | None, timeout: int, python: str | None) -> None:
        self.name = name
        self.alias = alias or (None if name == LOCAL else name)
        self.timeout = timeout
        self.python = python

    def launcher(self) -> str:
        """Return the name under which the installer records how to start our build."""
        return f"{build_id()}-{_short_hash(self.python)}" if self.python else build_id()

    def serve_argv(self) -> list[str]:
        if self.alias is None:
            return ["/bin/sh", f"{paths.install_dir()}/start", self.launcher(), "serve"]
        # sh, zsh, fish and tcsh all read these words alike.
        return self.ssh_argv([], f"exec sh ~/.local/share/orca-fleet/start {self.launcher()} serve")

    def shell_argv(self) -> list[str]:
        """Return a command that runs the sh script on its standard input."""
        return ["/bin/sh", "-s"] if self.alias is None else self.ssh_argv([], "exec sh -s")

    def ssh_argv(self, flags: list[str], *command: str) -> list[str]:
        return self._ssh(flags or ["-T", "-x"], self._sharing_options(), *command)

    def stop_master_argv(self) -> list[str]:
        """Return the command that closes our own ControlMaster to new sessions."""
        return self._ssh(["-O", "stop"], [f"ControlPath={self._socket_prefix()}%C"])

    def _ssh(self, flags: list[str], options: list[str], *command: str) -> list[str]:
        argv = ["ssh", *flags]
        if config := os.environ.get("ORCA_SSH_CONFIG"):
            argv += ["-F", config]
        for option in (
            "BatchMode=yes",
            f"ConnectTimeout={self.timeout}",
            "ServerAliveInterval=15",
            "ServerAliveCountMax=2",
            # A host entry written for interactive use must not bind ports or start a shell.
            "ClearAllForwardings=yes",
            "RemoteCommand=none",
            *options,
        ):
            argv += ["-o", option]
        return [*argv, "--", self.alias or self.name, *command]

    def _sharing_options(self) -> list[str]:
        """Use our own ControlMaster if it is open, else the user's if that is, else open ours."""
        persist = os.environ.get("REMOTE_FLEET_SSH_PERSIST") or "600"
        if persist.lower() in ("0", "off") or (prefix := self._socket_prefix()) is None:
            return []
        directory, start = os.path.split(prefix)
        ours_is_open = any(name.startswith(start) for name in os.listdir(directory))
        if not ours_is_open and self._users_master_is_open():
            return ["ControlMaster=no"]  # The ControlPath then comes from the user's config.
        return ["ControlMaster=auto", f"ControlPath={prefix}%C", f"ControlPersist={persist}"]

    def _socket_prefix(self) -> str | None:
        # %C knows only host, port and user; two aliases of them may differ in key or proxy.
        route = _short_hash(f"{paths.home()}\0{os.environ.get('ORCA_SSH_CONFIG')}\0{self.alias}")
        directory = _socket_directory()
        return directory and f"{directory}/{route}-"

    def _users_master_is_open(self) -> bool:
        """Ask ssh, which takes a few milliseconds and never connects."""
        try:
            check = PipedProcess(self._ssh(["-O", "check"], []))
        except OSError:
            return False  # Starting the channel's own ssh will report it.
        try:
            return check.exit_code(_MASTER_CHECK_SECONDS) == 0
        finally:
            os.close(check.read_fd)
            os.close(check.write_fd)
            check.release()


class PipedProcess:
    """A started command. Whoever reads and writes its two pipes closes them."""

    def __init__(self, argv: list[str]) -> None:
        self.argv = argv
        self._exit_code: int | None = None
        # A thread may still be using a channel that is released, and a pid is reaped only once.
        self._reaping = _thread.allocate_lock()
        # A file, since a persisting ssh master would hold a pipe open, or block on a full one.
        self._stderr = _nameless_file()
        self._prompt_file: str | None = None
        their_input, self.write_fd = os.pipe()
        self.read_fd, their_output = os.pipe()
        moves = enumerate((their_input, their_output, self._stderr))
        try:
            self._pid = self._spawn([(os.POSIX_SPAWN_DUP2, fd, target) for target, fd in moves])
        except OSError:
            for fd in (self.read_fd, self.write_fd, self._stderr):
                os.close(fd)
            raise
        finally:
            os.close(their_input)
            os.close(their_output)

    def _spawn(self, actions: list[tuple[int, int, int]]) -> int:
        """Start it in a group of its own, out of Ctrl-C's reach: we cancel by closing its pipes."""
        argv, env = self.argv, dict(os.environ)
        if argv[0] == "ssh":
            # A user who set this has an askpass program that is meant to answer.
            if "SSH_ASKPASS_REQUIRE" not in env and (directory := _socket_directory()):
                self._prompt_file = f"{directory}/prompt-{os.urandom(8).hex()}"
                env["SSH_ASKPASS"], env["SSH_ASKPASS_REQUIRE"] = _REFUSE_PROMPT, "force"
                env["ORCA_PROMPT_FILE"] = self._prompt_file
            try:
                # With our terminal, a proxy that read from it would be stopped until the timeout.
                return os.posix_spawnp("ssh", argv, env, file_actions=actions, setsid=True)
            except NotImplementedError:  # A Python that was built against an old libc.
                pass
        return os.posix_spawnp(argv[0], argv, env, file_actions=actions, setpgroup=0)

    def exit_code(self, timeout: float) -> int | None:
        deadline = time.monotonic() + timeout
        pause = 0.002
        while self._is_running() and time.monotonic() < deadline:
            time.sleep(pause)
            pause = min(pause * 1.2, 0.1)
        return self._exit_code

    def stderr_text(self) -> str:
        """Return the end of what the process wrote to its standard error."""
        start = max(0, os.fstat(self._stderr).st_size - 2000)
        return os.pread(self._stderr, 2000, start).decode(errors="replace").strip()

    def refused_prompt(self) -> str | None:
        """Return what ssh wanted to ask a person, if anything."""
        if self._prompt_file is None or not os.path.exists(self._prompt_file):
            return None
        with open(self._prompt_file, errors="replace") as file:
            return " ".join(file.read(500).split())

    def hang_up(self) -> bool:
        """End ssh, but never a local server. Return whether the process was still running."""
        import signal

        return self._is_running(signal.SIGTERM if self.argv[0] == "ssh" else None)

    def close_inherited(self) -> None:
        """In a forked child, close every descriptor and leave the process to the parent."""
        for fd in (self.read_fd, self.write_fd, self._stderr):
            os.close(fd)

    def release(self) -> None:
        """Let go without waiting. A local server is left to finish or undo its call."""
        import threading

        os.close(self._stderr)
        if self._prompt_file and os.path.exists(self._prompt_file):
            os.unlink(self._prompt_file)
        if self.hang_up():
            threading.Thread(target=self.exit_code, args=(float("inf"),), daemon=True).start()

    def _is_running(self, then_send: int | None = None) -> bool:
        with self._reaping:
            if self._exit_code is None:
                pid, status = os.waitpid(self._pid, os.WNOHANG)
                if pid:
                    self._exit_code = os.waitstatus_to_exitcode(status)
                elif then_send:
                    os.kill(self._pid, then_send)
            return self._exit_code is None


def _short_hash(text: str) -> str:
    return digests.sha256(os.fsencode(text))[:8]


def _socket_directory() -> str | None:
    """Return a short private directory for ssh's sockets, or None if someone else has it."""
    directory = f"{os.environ.get('TMPDIR', '/tmp').rstrip('/')}/orca-{os.getuid()}"
    fits = directory.isascii() and len(directory) <= _MAX_SOCKET_DIRECTORY_CHARS
    if not (fits and _is_made_of(directory, "_./-")):
        directory = f"/tmp/orca-{os.getuid()}"
    try:
        if not os.path.lexists(directory):
            os.makedirs(directory, 0o700, exist_ok=True)
        found = os.lstat(directory)
    except OSError:
        return None
    private = found.st_uid == os.getuid() and not found.st_mode & 0o077
    return directory if private and stat.S_ISDIR(found.st_mode) else None


def _nameless_file() -> int:
    if hasattr(os, "memfd_create"):
        return os.memfd_create("ssh-stderr")
    path = f"{os.environ.get('TMPDIR', '/tmp')}/orca-{os.urandom(8).hex()}"
    fd = os.open(path, os.O_RDWR | os.O_CREAT | os.O_EXCL, 0o600)
    os.unlink(path)
    return fd
