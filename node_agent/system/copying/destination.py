"""The side that gets the files. It trusts no path that the source names."""

import errno
import os
import stat
from contextlib import suppress

from node_agent.protocol import transfer
from node_agent.protocol.frames import Data
from node_agent.protocol.transfer import CopyBatch, CopyEntry, CopyPlan, CopyResult, Want
from node_agent.system.copying.hashing import hash_start
from node_agent.system.copying.partial import (
    OvertakenError,
    Partial,
    await_other_copy,
    partial_path,
)
from node_agent.system.store import disk, durable, letter_case
from node_agent.system.store.regular import open_regular
from node_agent.system.store.text import path_as_text

# Up to this size a file is always compared by hash, and is not worth resuming.
SMALL_BYTES = 1 << 20
IS_NEWER = "is newer at the destination"

_KINDS = {stat.S_IFREG: "file", stat.S_IFDIR: "directory", stat.S_IFLNK: "symlink"}


def plan(path: str, name: str, batch: CopyBatch, overwrite: bool) -> CopyPlan:
    """Find the entries that are missing or may differ here. This changes nothing."""
    root = _root(path, name, batch)
    planned = CopyPlan(os.fsencode(root), [], CopyResult(path_as_text(root)))
    for entry in batch.entries:
        try:
            if want := _want(_locate(root, entry), entry, overwrite):
                planned.wants.append(want)
            elif entry.kind != "directory":
                planned.result.unchanged += 1
        except OSError as error:
            planned.result.fail(_name(root, entry), str(error.strerror))
            if not entry.path:
                return CopyPlan(planned.root, [], planned.result, is_destination_unusable=True)
    return planned


def _root(path: str, name: str, batch: CopyBatch) -> str:
    """Return the path that the source's top is copied to.

    A directory goes inside `path` only if told to, or a second copy would land in the first.
    """
    is_one_file = any(not entry.path and entry.kind == "file" for entry in batch.entries[:1])
    if name and (path.endswith("/") or (is_one_file and os.path.isdir(path))):
        return os.path.join(os.path.realpath(path), name)
    return os.path.realpath(path)


def _locate(root: str, entry: CopyEntry) -> str:
    if not entry.path:
        return root
    parts = os.fsdecode(entry.path).split("/")
    if b"\0" in entry.path or not {"", ".", ".."}.isdisjoint(parts):
        raise OSError(errno.EINVAL, "would lead outside the destination")
    path = root.rstrip("/")
    for part in parts:
        if os.path.islink(path):
            raise OSError(errno.ELOOP, "lies under a symbolic link at the destination")
        path = f"{path}/{part}"
    return path


def _name(root: str, entry: CopyEntry) -> str:
    return path_as_text(entry.path or os.path.basename(root))


def _existing(path: str, entry: CopyEntry, overwrite: bool) -> os.stat_result | None:
    """Stat what is at `path`. Raise if it is of a kind that the entry may never replace."""
    try:
        status = os.lstat(path)
    except FileNotFoundError:
        return None
    kind = _KINDS.get(stat.S_IFMT(status.st_mode), "special file")
    if kind != entry.kind and not (overwrite and {kind, entry.kind} == {"file", "symlink"}):
        raise OSError(errno.EEXIST, f"is a {kind} at the destination, not a {entry.kind}")
    return status


def _is_protected(there: os.stat_result | None, entry: CopyEntry, overwrite: bool) -> bool:
    return there is not None and not overwrite and there.st_mtime_ns > entry.mtime_ns


def _want(path: str, entry: CopyEntry, overwrite: bool) -> Want | None:
    if entry.size > SMALL_BYTES:
        await_other_copy(path)  # It may leave nothing to send.
    there = _existing(path, entry, overwrite)
    if entry.kind == "directory":
        return None if there else Want(entry)
    want = Want(entry, _is_protected(there, entry, overwrite))
    if entry.kind == "symlink":
        same = os.path.islink(path) and os.fsencode(os.readlink(path)) == entry.target
        return None if same else want
    if there and stat.S_ISREG(there.st_mode) and there.st_size == entry.size:
        if entry.size > SMALL_BYTES and _looks_the_same(there, entry):
            return None
        want.sha256 = _measure(path, entry.size)[1]
    if entry.size > SMALL_BYTES:
        want.partial_bytes, want.partial_sha256 = _measure(partial_path(path), entry.size)
    return want


def _looks_the_same(there: os.stat_result, entry: CopyEntry) -> bool:
    return (there.st_mtime_ns, there.st_mode & 0o777) == (entry.mtime_ns, entry.mode)


def _measure(path: str, limit: int) -> tuple[int, bytes]:
    """Return the size and hash of a file's start. A file that cannot be read is sent whole."""
    with suppress(OSError), open(open_regular(path), "rb", buffering=0) as file:
        size = min(os.fstat(file.fileno()).st_size, limit)
        return size, hash_start(file.fileno(), size)
    return 0, b""


class Receiver:
    """Takes the frames that answer `wants`, one at a time. `close` it however that ends."""

    def __init__(self, root: bytes, wants: list[Want], overwrite: bool) -> None:
        self.result = CopyResult()
        self._root = os.fsdecode(root)
        self._overwrite = overwrite
        self._entries = (want.entry for want in wants)
        self.entry = next(self._entries, None)
        self._partial: Partial | None = None
        self._is_skipping = False

    def take(self, frame: Data) -> None:
        assert self.entry, "more data came than was wanted"
        try:
            if self._is_skipping:
                pass
            elif frame.stream == transfer.CHUNK:
                self._append(self.entry, frame)
            else:
                self._finish(self.entry, frame)
        except OvertakenError as error:
            self._is_skipping = True
            self._count_overtaken(self.entry, error)
        except OSError as error:
            self._is_skipping = True
            self.result.fail(_name(self._root, self.entry), str(error.strerror))
            self._discard_partial()
            # No use in taking gigabytes more only to drop them.
            if error.errno in (errno.ENOSPC, errno.EDQUOT):
                raise OSError(error.errno, error.strerror, self._root) from error
        if frame.stream != transfer.CHUNK:
            self.entry, self._is_skipping = next(self._entries, None), False

    def close(self) -> None:
        if self._partial and self.entry and self.entry.size > SMALL_BYTES:
            os.close(self._partial.fd)
            self._partial = None
        self._discard_partial()

    def _count_overtaken(self, entry: CopyEntry, error: OvertakenError) -> None:
        """Count a file whose partial copy another command took over, and probably finished."""
        with suppress(OSError):
            if _want(_locate(self._root, entry), entry, self._overwrite) is None:
                self.result.unchanged += 1
                return
        self.result.fail(_name(self._root, entry), str(error.strerror))

    def _append(self, entry: CopyEntry, frame: Data) -> None:
        if not self._partial:
            self._partial = Partial(self._prepare(entry), frame.offset)
            self.result.bytes_resumed += frame.offset
        self._partial.append(frame.data)
        self.result.bytes_sent += len(frame.data)

    def _prepare(self, entry: CopyEntry) -> str:
        path = _locate(self._root, entry)
        durable.make_directories(os.path.dirname(path), 0o777)
        return path

    def _finish(self, entry: CopyEntry, frame: Data) -> None:
        if frame.stream == transfer.FAILED:
            raise OSError(errno.EIO, frame.data.decode())
        if frame.stream == transfer.NEWER:
            raise OSError(errno.EEXIST, IS_NEWER)
        path = self._prepare(entry)
        if frame.stream == transfer.SAME:
            _match_attributes(path, entry)
            self.result.unchanged += 1
        elif entry.kind == "directory":
            _make_directory(path, entry)
        else:
            if entry.kind == "symlink":
                self._place_link(path, entry)
            else:
                self._place_file(path, entry, frame.data)
            self.result.copied += 1

    def _place_link(self, path: str, entry: CopyEntry) -> None:
        self._refuse_to_replace(path, entry)
        # A link cannot be locked, so each copy makes its own.
        temporary = partial_path(path) + os.urandom(4).hex()
        disk.symlink(os.fsdecode(entry.target), temporary)
        try:
            disk.set_modified(temporary, entry.mtime_ns)
            disk.rename(temporary, path)
        except BaseException:
            durable.remove_file(temporary)
            raise

    def _place_file(self, path: str, entry: CopyEntry, checksum: bytes) -> None:
        partial = self._partial
        if not partial or (partial.size, partial.checksum.digest()) != (entry.size, checksum):
            raise OSError(errno.EIO, "arrived damaged")
        # A small new file replaces nothing, and if a power cut spoils it the next copy notices.
        if entry.size > SMALL_BYTES or os.path.lexists(path):
            disk.sync(partial.fd)
        disk.chmod(partial.fd, entry.mode & 0o777)
        disk.set_modified(partial.path, entry.mtime_ns)
        self._refuse_to_replace(path, entry)
        disk.rename(partial.path, path)
        self._partial = None
        os.close(partial.fd)
        if entry.size > SMALL_BYTES:
            disk.sync_directory(os.path.dirname(path))

    def _refuse_to_replace(self, path: str, entry: CopyEntry) -> None:
        """Raise if what is at `path` is another file, or was saved since the plan was made."""
        if entry.path and (stored := letter_case.other_spelling(path)):
            raise OSError(errno.EEXIST, f"would replace {stored}, as the destination ignores case")
        if _is_protected(_existing(path, entry, self._overwrite), entry, self._overwrite):
            raise OSError(errno.EEXIST, IS_NEWER)

    def _discard_partial(self) -> None:
        if self._partial:
            with suppress(OSError):
                disk.unlink(self._partial.path)
            os.close(self._partial.fd)
            self._partial = None


def _match_attributes(path: str, entry: CopyEntry) -> None:
    status = os.lstat(path)
    # A file with hard links is also a file somewhere else.
    if _looks_the_same(status, entry) or status.st_nlink > 1 or status.st_uid != os.getuid():
        return
    with open(os.open(path, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK), "rb") as file:
        disk.chmod(file.fileno(), entry.mode & 0o777)
    disk.set_modified(path, entry.mtime_ns)


def _make_directory(path: str, entry: CopyEntry) -> None:
    with suppress(FileExistsError):
        disk.make_directory(path)
        fd = os.open(path, os.O_RDONLY | os.O_NOFOLLOW)
        try:
            # Its owner must be able to fill it, and a set-gid bit that it inherited must stay.
            disk.chmod(fd, entry.mode & 0o777 | 0o700 | os.fstat(fd).st_mode & stat.S_ISGID)
        finally:
            os.close(fd)
