"""The arguments with which bubblewrap enforces an `Access`. Version 0.4 has all these flags."""

import os
import stat

from node_agent.workers.sandbox.access import (
    HIDE,
    NAME_SERVICES,
    READ,
    SCRATCH,
    WRITE,
    Access,
    gpu_devices,
    holds,
)

# Each entry is one mount, and bubblewrap reads the whole mount table again for each.
_MOST_HOME_ENTRIES = 300


def isolation(*, offline: bool) -> list[str]:
    """Return the arguments that every sandbox starts with.

    There is no `--new-session`, which would cost an agent its terminal. It guards against typing
    into the caller's terminal, and ours is a pseudo-terminal that nothing outside reads.
    """
    return [
        *("--unshare-pid", "--unshare-ipc"),
        # Only our own git commands are offline. A filter that one runs must leave nothing behind.
        *(["--unshare-net", "--die-with-parent"] if offline else []),
        *("--cap-drop", "ALL"),  # Root would keep the right to mount.
        *("--ro-bind", "/", "/", "--dev", "/dev", "--proc", "/proc"),
    ]


def mounts(access: Access, *, gpus: bool) -> list[str]:
    """Return the arguments that follow `isolation`."""
    for path in _listening_sockets():
        if access.of(path) == READ and not any(holds(kept, path) for kept in NAME_SERVICES):
            access.rules[path] = HIDE
    _rebuild_home(access)
    devices = gpu_devices() if gpus else []
    arguments = [word for device in devices for word in ("--dev-bind", device, device)]
    emptied = []
    for path, kind in sorted(access.rules.items())[1:]:
        if kind in (READ, WRITE):
            arguments += ["--bind" if kind == WRITE else "--ro-bind-try", path, path]
        elif access.of(os.path.dirname(path)) in (HIDE, SCRATCH) and path != access.home:
            continue
        elif os.path.isdir(path):
            arguments += ["--tmpfs", path]
            emptied += [path] if kind == HIDE else []
        elif os.path.exists(path):
            arguments += ["--ro-bind", os.devnull, path]
    for link, target in access.links.items():
        if access.of(link) in (HIDE, SCRATCH):
            arguments += ["--symlink", target, link]
    return arguments + [word for path in emptied for word in ("--remount-ro", path)]


def _rebuild_home(access: Access) -> None:
    """Hide the home, and show each of its entries that is not hidden.

    A mount that covers a file falls away when the file is replaced, as ~/.claude.json often is.
    And there is nothing to cover if ~/.ssh, or a socket, is made only later.
    """
    if access.home == "/" or access.of(access.home) != READ or not os.path.isdir(access.home):
        return
    entries = list(os.scandir(access.home))
    if len(entries) > _MOST_HOME_ENTRIES:
        return
    for entry in entries:
        if entry.is_symlink():
            access.links[entry.path] = os.readlink(entry.path)
        elif os.path.isdir(entry.path) or entry.is_file():  # Not a socket, nor a broken mount.
            access.rules.setdefault(entry.path, READ)
    access.rules[access.home] = HIDE


def _listening_sockets() -> set[str]:
    """Return the socket files of this host, which a read-only mount would leave usable."""
    with open("/proc/net/unix", errors="surrogateescape") as table:
        named = {line.rstrip("\n").partition(" /")[2] for line in table}
    found = set()
    for name in filter(None, named):
        try:
            if stat.S_ISSOCK(os.stat(f"/{name}").st_mode):
                found.add(os.path.realpath(f"/{name}"))
        except OSError:
            continue  # It is gone, or we could not reach it either.
    # The sandbox has a /dev of its own.
    return {path for path in found if not holds("/dev", path)}
