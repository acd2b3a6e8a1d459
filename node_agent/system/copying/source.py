"""The side that has the files."""

import os
import stat
from collections.abc import Callable, Iterator

from node_agent.protocol import transfer
from node_agent.protocol.errors import USAGE
from node_agent.protocol.files import Skipped
from node_agent.protocol.frames import Data
from node_agent.protocol.transfer import CopyBatch, CopyEntry, CopyResult, Want
from node_agent.system.copying.hashing import Checksum, chunks, hash_start
from node_agent.system.copying.partial import is_partial
from node_agent.system.store.regular import open_regular
from node_agent.system.store.text import path_as_text
from node_agent.system.store.walk import walk


def list_batch(
    path: str,
    start: bytes,
    is_ignored: Callable[[str], bool] = lambda _: False,
    only: Callable[[str], bool] | None = None,
) -> CopyBatch:
    """List the entries from `start` on. Only `path` itself is followed if it is a symlink.

    With `only`, list just the files and links below `path` that it accepts, and no directories.
    """
    root = os.path.realpath(path)
    batch = CopyBatch(os.fsencode(root), [], CopyResult(), None)
    if not start:
        _add(batch, root, "", os.stat(root))
    if not os.path.isdir(root):
        if not batch.entries:
            raise USAGE(f"{path_as_text(path)} is neither a regular file nor a directory")
        return batch

    def keep(relative: str, entry: os.DirEntry[str]) -> bool:
        # Laying one repository's index and refs over another's would lose commits.
        if entry.name == ".git" or is_partial(entry.name):
            return False
        ignored = is_ignored(relative)
        batch.result.ignored_count += ignored
        return not ignored

    def fail(relative: str, error: OSError) -> None:
        batch.result.fail(path_as_text(relative), str(error.strerror))

    for relative, entry in walk(root, keep, fail, start=os.fsdecode(start)):
        if len(batch.entries) >= transfer.BATCH_ENTRIES:
            batch.next_path = os.fsencode(relative)
            break
        try:
            if only is None or (only(relative) and not entry.is_dir(follow_symlinks=False)):
                _add(batch, entry.path, relative, entry.stat(follow_symlinks=False))
        except FileNotFoundError:
            continue
        except OSError as error:
            fail(relative, error)
    return batch


def _add(batch: CopyBatch, path: str, relative: str, status: os.stat_result) -> None:
    # Without set-uid and the like: the copy has another owner.
    entry = CopyEntry(os.fsencode(relative), "file", status.st_mode & 0o777, 0, status.st_mtime_ns)
    if stat.S_ISREG(status.st_mode):
        entry.size = status.st_size
    elif stat.S_ISDIR(status.st_mode):
        entry.kind = "directory"
    elif stat.S_ISLNK(status.st_mode):
        entry.kind, entry.target = "symlink", os.fsencode(os.readlink(path))
    else:
        special = Skipped(path_as_text(relative), "is a FIFO, a socket or a device")
        batch.result.add(CopyResult(skipped=[special], skipped_count=1))
        return
    batch.entries.append(entry)


def send(root: bytes, wants: list[Want]) -> Iterator[Data]:
    """Yield the frames that carry each wanted entry."""
    for want in wants:
        if want.entry.kind != "file":
            yield Data(b"", transfer.NEWER if want.protected else transfer.END)
            continue
        try:
            fd = open_regular(os.fsdecode(os.path.join(root, want.entry.path).rstrip(b"/")))
            try:
                yield from _send_file(fd, want)
            finally:
                os.close(fd)
        except OSError as error:
            yield Data(f"cannot be read: {error.strerror}".encode(), transfer.FAILED)


def _send_file(fd: int, want: Want) -> Iterator[Data]:
    size = want.entry.size
    # As under /proc. An empty copy would pass for a true one.
    if not size and os.pread(fd, 1, 0) and not os.fstat(fd).st_size:
        yield Data(b"does not say how large it is; use `orca-ctl read`", transfer.FAILED)
        return
    if want.sha256 and hash_start(fd, size) == want.sha256:
        yield Data(b"", transfer.SAME)
        return
    if want.protected:
        yield Data(b"", transfer.NEWER)
        return
    start = want.partial_bytes if hash_start(fd, want.partial_bytes) == want.partial_sha256 else 0
    checksum = Checksum(fd, start)
    # An empty first chunk says where the data starts, even if none is left to send.
    yield Data(b"", transfer.CHUNK, start)
    for offset, chunk in chunks(fd, start, size):
        checksum.update(chunk)
        yield Data(chunk, transfer.CHUNK, offset)
    if _is_a_true_copy(fd, want.entry, checksum.digest()):
        yield Data(checksum.digest(), transfer.END)
    else:
        yield Data(b"changed while it was being copied", transfer.FAILED)


def _is_a_true_copy(fd: int, entry: CopyEntry, sent: bytes) -> bool:
    now = os.fstat(fd)
    if (now.st_size, now.st_mtime_ns) == (entry.size, entry.mtime_ns):
        return True
    # A log that has only grown was copied as it once stood; a rewritten checkpoint was not.
    return now.st_size >= entry.size and Checksum(fd, entry.size).digest() == sent
