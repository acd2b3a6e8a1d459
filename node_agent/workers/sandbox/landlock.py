"""Enforcing an `Access` on this process and its descendants with Landlock.

Landlock can only allow. So a directory that holds something hidden is allowed entry by entry.
"""

import ctypes
import os
import stat

from node_agent.workers.sandbox.access import NAME_SERVICES, READ, WRITE, Access, gpu_devices, holds

# The first version with which files can move between directories, as git needs.
OLDEST_ABI = 2
# The first that confines signals and abstract sockets; and the first that confines socket files.
SCOPES_ABI, SOCKET_FILES_ABI = 6, 9

_CREATE_RULESET, _ADD_RULE, _RESTRICT_SELF = 444, 445, 446
_ASK_VERSION = _PATH_BENEATH = 1
_PR_SET_NO_NEW_PRIVS = 38
_CAPABILITY_VERSION_3 = 0x20080522

_EXECUTE, _WRITE_FILE, _READ_FILE, _READ_DIR = 1, 1 << 1, 1 << 2, 1 << 3
_REFER, _TRUNCATE, _CONNECT = 1 << 13, 1 << 14, 1 << 16
_RIGHTS_OF_ABI_2 = (1 << 14) - 1
_RIGHTS_OF_A_FILE = _EXECUTE | _WRITE_FILE | _READ_FILE | _TRUNCATE | _CONNECT
_SCOPE_ABSTRACT_SOCKETS, _SCOPE_SIGNALS = 1, 2
_DEVICES = ("null", "zero", "full", "random", "urandom", "tty", "ptmx", "pts", "shm")

_libc = ctypes.CDLL(None, use_errno=True)


def abi() -> int:
    """Return the kernel's version of Landlock, or 0 if it has none."""
    try:
        return _call(_CREATE_RULESET, None, 0, _ASK_VERSION)
    except OSError:
        return 0


def confine(access: Access, version: int, *, gpus: bool) -> None:
    """Apply all that this version of Landlock can enforce."""
    handled = _RIGHTS_OF_ABI_2
    handled |= _TRUNCATE if version >= 3 else 0
    handled |= _CONNECT if version >= SOCKET_FILES_ABI else 0
    access.deny("/dev")
    grants = [("/", _READ_DIR), *((path, _CONNECT) for path in NAME_SERVICES)]
    for path, kind in access.rules.items():
        if kind == WRITE:
            grants.append((path, handled))
        elif kind == READ:
            grants += [(part, _READ_FILE | _EXECUTE) for part in _readable_parts(access, path)]
    grants += [(f"/dev/{name}", handled & ~_CONNECT) for name in _DEVICES]
    if gpus:  # CUDA names its threads by writing to /proc, and fails if it cannot.
        grants += [(path, _READ_FILE | _WRITE_FILE | _TRUNCATE) for path in gpu_devices()]
        grants.append(("/proc", _WRITE_FILE | _TRUNCATE))
    _drop_capabilities()
    _restrict(handled, grants, version)


def close_sockets(writable: list[str], version: int) -> None:
    """Close abstract sockets and, if this version can, the socket files outside `writable`."""
    if version >= SOCKET_FILES_ABI:
        # Once Landlock handles any right, it forbids moving files unless that is granted.
        grants = [("/", _REFER), *((path, _CONNECT) for path in (*writable, *NAME_SERVICES))]
        _restrict(_REFER | _CONNECT, grants, version)
    elif version >= SCOPES_ABI:
        _restrict(0, [], version)


def _readable_parts(access: Access, path: str) -> list[str]:
    """Return the largest parts of `path` that hold nothing hidden."""
    denied = (rule for rule, kind in access.rules.items() if kind not in (READ, WRITE))
    if not any(holds(path, rule) for rule in denied):
        return [path]
    try:
        entries = [entry.path for entry in os.scandir(path) if not entry.is_symlink()]
    except OSError:
        # Others' homes are often beside ours in a directory that we may pass through but not list.
        entries = [access.home] if holds(path, access.home) and path != access.home else []
    unruled = (entry for entry in entries if entry not in access.rules)
    return [part for entry in unruled for part in _readable_parts(access, entry)]


def _restrict(handled: int, grants: list[tuple[str, int]], version: int) -> None:
    scopes = _SCOPE_ABSTRACT_SOCKETS | _SCOPE_SIGNALS if version >= SCOPES_ABI else 0
    # An older kernel accepts the later fields as long as they are zero.
    attributes = (ctypes.c_uint64 * 3)(handled, 0, scopes)
    ruleset = _call(_CREATE_RULESET, attributes, ctypes.sizeof(attributes), 0)
    for path, rights in grants:
        _grant(ruleset, path, rights & handled)
    _check(_libc.prctl(*map(ctypes.c_ulong, (_PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0))))
    _call(_RESTRICT_SELF, ruleset, 0)
    os.close(ruleset)


def _grant(ruleset: int, path: str, rights: int) -> None:
    try:
        fd = os.open(path, os.O_PATH)
    except OSError:
        return  # What we cannot reach needs no rule.
    if not stat.S_ISDIR(os.fstat(fd).st_mode):
        rights &= _RIGHTS_OF_A_FILE
    if rights:
        rule = bytes(ctypes.c_uint64(rights)) + bytes(ctypes.c_int32(fd))
        _call(_ADD_RULE, ruleset, _PATH_BENEATH, rule, 0)
    os.close(fd)


def _drop_capabilities() -> None:
    """Give up root's privileges. With no_new_privs, starting a program does not restore them."""
    header, none = (ctypes.c_uint32 * 2)(_CAPABILITY_VERSION_3, 0), (ctypes.c_uint32 * 6)()
    _check(_libc.capset(header, none))


def _call(*arguments: object) -> int:
    words = [ctypes.c_long(word) if isinstance(word, int) else word for word in arguments]
    return _check(_libc.syscall(*words))


def _check(result: int) -> int:
    if result < 0:
        raise OSError(ctypes.get_errno(), f"Landlock: {os.strerror(ctypes.get_errno())}")
    return result
