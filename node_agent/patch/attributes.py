"""Reading a file's mode, owner and extended attributes, and giving them to another file."""

import os
import stat
import sys
from contextlib import suppress

from msgspec import Struct

from node_agent.system.store import disk

# Under SELinux every file has this one, and a new file gets it from its directory.
_AUTOMATIC = "security.selinux"


class Attributes(Struct):
    mode: int
    uid: int
    gid: int
    # Read on Linux only, where they include ACLs.
    xattrs: dict[str, bytes] = {}


def read_attributes(fd: int) -> Attributes:
    status = os.fstat(fd)
    attributes = Attributes(stat.S_IMODE(status.st_mode), status.st_uid, status.st_gid)
    if sys.platform == "linux":
        with suppress(OSError):  # Not every file system has them.
            names = [name for name in os.listxattr(fd) if name != _AUTOMATIC]
            attributes.xattrs = {name: os.getxattr(fd, name) for name in names}
    return attributes


def give_attributes(fd: int, wanted: Attributes) -> None:
    """Set the file's mode, and as many of the other attributes as this user may."""
    status = os.fstat(fd)
    if (status.st_uid, status.st_gid) != (wanted.uid, wanted.gid):
        with suppress(PermissionError):
            disk.chown(fd, wanted.uid if os.geteuid() == 0 else -1, wanted.gid)
    for name, value in wanted.xattrs.items():
        with suppress(PermissionError):
            disk.set_xattr(fd, name, value)
    # Last, because chown clears the setuid and setgid bits.
    if stat.S_IMODE(os.fstat(fd).st_mode) != wanted.mode:
        disk.chmod(fd, wanted.mode)


def can_be_replaced(path: str, attributes: Attributes) -> bool:
    """Return whether a new file of ours could get the same owner, group, xattrs and ACLs."""
    user = os.geteuid()
    may_set_group = user == 0 or attributes.gid in (os.getegid(), *os.getgroups())
    is_plain = not attributes.xattrs and not _has_hidden_attributes(path)
    return attributes.uid == user and may_set_group and is_plain


if sys.platform == "linux":

    def _has_hidden_attributes(path: str) -> bool:
        """Return whether a new file would inherit a default ACL, which this one lacks."""
        try:
            return "system.posix_acl_default" in os.listxattr(os.path.dirname(path))
        except OSError:
            return False

else:

    def _has_hidden_attributes(path: str) -> bool:
        """Ask libc whether the file has xattrs or an ACL. On macOS, Python cannot tell."""
        import ctypes

        xattr_nofollow, acl_type_extended = 0x1, 0x100
        libc = ctypes.CDLL(None)
        libc.acl_get_link_np.restype = ctypes.c_void_p
        name = os.fsencode(path)
        if acl := libc.acl_get_link_np(name, acl_type_extended):
            libc.acl_free(ctypes.c_void_p(acl))
            return True
        return bool(libc.listxattr(name, None, ctypes.c_size_t(0), xattr_nofollow) > 0)
