"""What a confined command may do with each path. Both levels enforce this one description."""

import os
import sys

WRITE, READ, HIDE = "write", "read", "hide"
# Hidden; but bubblewrap puts an empty directory there, which the command can write.
SCRATCH = "scratch"

# Where other programs keep their sockets: tmux, ssh, ssh-agent, the user bus, Docker, munge.
_SCRATCH_DIRECTORIES = ("/tmp", "/var/tmp")
_SOCKET_DIRECTORIES = ("/run", "/var/run")
# Looking up hosts and users. These may lead into /run.
NAME_SERVICES = ("/etc/resolv.conf", "/run/nscd", "/var/lib/sss/pipes")
_MOST_LINKS = 40


class Access:
    """The longest path in `rules` that holds a file decides. Its paths have no links in them."""

    def __init__(self, home: str) -> None:
        self.home = os.path.realpath(home)
        self.rules = {"/": READ}
        # The symbolic links by which the allowed paths were named, with their targets.
        self.links: dict[str, str] = {}

    def of(self, path: str) -> str:
        while path not in self.rules:
            path = os.path.dirname(path)
        return self.rules[path]

    def deny(self, path: str, kind: str = HIDE) -> None:
        real = os.path.realpath(path)
        # People link a file such as ~/.bash_history to /dev/null, which must stay usable.
        if real != "/" and not real.startswith("/dev/"):
            self.rules[real] = kind

    def allow(self, path: str, kind: str) -> None:
        real = self._resolve(path)
        if os.path.exists(real) and self.of(real) not in (kind, WRITE):
            self.rules[real] = kind

    def _resolve(self, path: str) -> str:
        """Return the real path, and note the links on the way to it."""
        real, names, followed = "/", path.split("/"), 0
        while names:
            step = os.path.normpath(os.path.join(real, names.pop(0)))
            if not os.path.islink(step):
                real = step
                continue
            followed += 1
            # The worker may have made that link, to choose what we mount for it.
            if followed > _MOST_LINKS or self.of(real) == WRITE:
                raise OSError(f"{path} leads through the link {step}, which cannot be trusted")
            target = self.links[step] = os.readlink(step)
            names = target.split("/") + names
            real = "/" if target.startswith("/") else real
        return real


def describe(
    home: str, env: dict[str, str], write: list[str], read: list[str], hide: list[str]
) -> Access:
    """Return the access of a command that was started with `env`."""
    access = Access(home)
    for path in _SCRATCH_DIRECTORIES:
        access.deny(path, SCRATCH)
    for path in _SOCKET_DIRECTORIES:
        access.deny(path)
    # A home, this build or a tool may itself lie in one of those.
    for path in (home, *_own_files(), *NAME_SERVICES):
        access.allow(path, READ)
    for path in write:
        access.allow(path, WRITE)
    for directory in env.get("PATH", "").split(":"):
        _allow_programs(access, directory)
    for path in (*_socket_places(env, access.home), *hide):
        # A name that the worker can change says nothing about what should be hidden.
        if access.of(os.path.realpath(os.path.dirname(path))) != WRITE:
            access.deny(path)
    for path in read:
        access.allow(path, READ)
    return access


def _own_files() -> list[str]:
    site = os.path.abspath(__file__).rpartition("/node_agent/")[0]
    return [site, sys.base_prefix, os.path.dirname(os.path.dirname(sys.executable)), sys.executable]


def _allow_programs(access: Access, directory: str) -> None:
    """Keep a directory of PATH usable. NixOS and fnm have theirs under /run."""
    if directory.startswith("/") and os.path.realpath(directory) not in access.rules:
        try:  # noqa: SIM105 - importing contextlib would slow every confined command
            access.allow(directory, READ)
        except OSError:
            pass  # It is in the worker's tree, and needs no rule.


def _socket_places(env: dict[str, str], home: str) -> list[str]:
    """Return where this account's sockets are, if its environment has moved them."""
    uid = os.getuid()
    places = [
        env.get("SSH_AUTH_SOCK", ""),
        env.get("TMUX", "").partition(",")[0],
        env.get("DBUS_SESSION_BUS_ADDRESS", "").partition("path=")[2].partition(",")[0],
        f"{env.get('TMUX_TMPDIR') or '/tmp'}/tmux-{uid}",
        f"{env.get('TMPDIR') or '/tmp'}/orca-{uid}",
        env.get("XDG_RUNTIME_DIR", ""),
    ]
    absolute = [path for path in places if path.startswith("/")]
    return [path for path in absolute if not holds(os.path.realpath(path), home)]


def holds(directory: str, path: str) -> bool:
    """Return whether `path` is `directory` or lies under it."""
    return f"{path}/".startswith(f"{directory.rstrip('/')}/")


def gpu_devices() -> list[str]:
    """Return the device files of NVIDIA's and AMD's drivers, and of WSL's."""
    names = os.listdir("/dev")
    return [f"/dev/{n}" for n in names if n.startswith("nvidia") or n in ("kfd", "dri", "dxg")]
