"""Carrying Git LFS objects from a node to the PM. Neither side needs git-lfs for this."""

import os
import re
from collections.abc import Iterable, Iterator
from contextlib import closing, suppress

from node_agent.protocol.frames import Data
from node_agent.protocol.repos import TRANSFER_SECONDS
from node_agent.system.store import disk, durable
from node_agent.system.tools import git_bundle, git_lfs
from node_agent.system.tools.git import Checkout, Git

# The LFS specification keeps a pointer under 1024 bytes. Its fixed text takes over 100.
_POINTER_SIZES = range(100, 1024)
_POINTER = re.compile(
    rb"(?m)^[0-9a-f]+ blob \d+\nversion https://git-lfs\.github\.com/spec/v1\r?\n"
    rb"(?:ext-.*\n)*oid sha256:([0-9a-f]{64})\r?\nsize [1-9]"
)


def referenced(git: Git, revisions: list[str]) -> list[str]:
    """Return the ids of the LFS objects that the pointers in these revisions name."""
    walk = ("rev-list", "--objects", "--missing=allow-promisor", *revisions, "--")
    listed = git(*walk, timeout=TRANSFER_SECONDS)
    # Commits are listed with no path after them.
    shas = re.findall(r"(?m)^([0-9a-f]{40,64}) .", listed)
    described = _cat_file(git, "--batch-check", shas).decode().splitlines()
    blobs = (line.split() for line in described if " blob " in line)
    small = [sha for sha, _, size in blobs if int(size) in _POINTER_SIZES]
    oids = _POINTER.findall(_cat_file(git, "--batch", small))
    return [oid.decode() for oid in dict.fromkeys(oids)]


def copy(source: Checkout, destination: Checkout, oids: list[str]) -> None:
    """Copy those of the objects that `destination` lacks, and of which `source` has a good copy."""
    if oids:
        with closing(LfsReceiver(destination)) as receiver:
            for frame in LfsStore(source).frames(receiver.missing(oids)):
                receiver.take(frame)


def _cat_file(git: Git, mode: str, shas: list[str]) -> bytes:
    asked = "".join(f"{sha}\n" for sha in shas).encode()
    return (
        os.fsencode(git("cat-file", mode, stdin=asked, timeout=TRANSFER_SECONDS)) if shas else b""
    )


class LfsStore:
    """One repository's directory of LFS objects."""

    def __init__(self, repository: Checkout) -> None:
        self._repository = repository
        self._directory = git_lfs.objects_directory(repository.git, repository.common_dir)

    def missing(self, oids: Iterable[str]) -> list[str]:
        return [oid for oid in oids if not os.path.isfile(self._path(oid))]

    def frames(self, oids: Iterable[str]) -> Iterator[Data]:
        """Yield what is here of each object. A frame names its object, and an empty one ends it."""
        for oid in oids:
            with suppress(OSError):  # The receiver finds that it is missing or damaged.
                for frame in git_bundle.frames(self._path(oid), self._repository):
                    yield Data(frame.data, oid)
            yield Data(b"", oid)

    def _path(self, oid: str) -> str:
        return git_lfs.object_path(self._directory, oid)


class LfsReceiver(LfsStore):
    """Takes in the frames of another store. An object appears only once its hash is checked."""

    def __init__(self, repository: Checkout) -> None:
        import hashlib  # Most repositories have no such objects, and OpenSSL is slow to load.

        super().__init__(repository)
        # Beside the objects, which `lfs.storage` may put on another disk. git-lfs sweeps it.
        self._partial = f"{os.path.dirname(self._directory)}/tmp/orca-{os.urandom(8).hex()}"
        self._fd: int | None = None
        self._new_digest = hashlib.sha256
        self._digest = self._new_digest()

    def take(self, frame: Data) -> None:
        if self._fd is None:
            durable.make_directories(os.path.dirname(self._partial), 0o777)
            self._fd, self._digest = disk.create(self._partial, 0o666), self._new_digest()
        if frame.data:
            disk.write(self._fd, frame.data)
            self._digest.update(frame.data)
            return
        # A damaged object stays missing, and the caller reports that.
        if self._digest.hexdigest() == frame.stream:
            path = self._path(frame.stream)
            disk.sync(self._fd)
            durable.make_directories(os.path.dirname(path), 0o777)
            disk.rename(self._partial, path)
            disk.sync_directory(os.path.dirname(path))
        self.close()

    def close(self) -> None:
        if self._fd is not None:
            os.close(self._fd)
            self._fd = None
            durable.remove_file(self._partial)
