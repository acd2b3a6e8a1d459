"""Taking in what the PM sends: bundles of git objects, and Git LFS objects."""

import os

from node_agent.protocol import digests
from node_agent.protocol.errors import BAD_REQUEST, TIMED_OUT, TOOL_FAILED
from node_agent.protocol.frames import Data
from node_agent.protocol.link import SILENCE_SECONDS
from node_agent.protocol.trees import ReceiveLfs, ReceiveObjects
from node_agent.system.context import Context
from node_agent.system.store import disk, durable
from node_agent.system.tools import git_bundle, git_lfs
from node_agent.system.tools.git import Checkout
from node_agent.system.tools.submodules import SubmoduleStore
from node_agent.workers.repos import mirror


def receive_file(path: str, size: int, context: Context, mode: int = 0o600) -> str:
    """Write the next `size` bytes of Data frames to a new file, and return their SHA-256."""
    digest = digests.new_sha256(size)
    fd = disk.create(path, mode)
    try:
        while size > 0:
            frame = context.peer.receive(2 * SILENCE_SECONDS)
            if not isinstance(frame, Data):
                raise TIMED_OUT(f"the transfer stopped {size:,} bytes short", "Try again.")
            disk.write(fd, frame.data)
            digest.update(frame.data)
            size -= len(frame.data)
        disk.sync(fd)
    finally:
        os.close(fd)
    if size:
        raise BAD_REQUEST("the transfer is longer than was announced")
    return digest.hexdigest()


def receive_objects(clone: Checkout, request: ReceiveObjects, context: Context) -> None:
    with git_bundle.scratch_path(clone) as path:
        receive_file(path, request.size, context)
        if request.commit is None:
            git_bundle.unpack(clone.git, path)
            return
        store = SubmoduleStore(clone, request.submodule)
        with store.locked():
            store.create(request.commit)
            git_bundle.unpack(store.git, path)
            if request.shallow and not git_bundle.is_whole(store.git, request.commit):
                store.add_shallow_ends(git_bundle.known_commits(store.git, request.shallow))
            if git_bundle.is_whole(store.git, request.commit):
                mirror.set_refs(store.git, {**mirror.parse_tags(request.tags)})
                store.keep(request.commit)


def receive_lfs(clone: Checkout, request: ReceiveLfs, context: Context) -> None:
    """Store each object as it arrives, so that after a cut link only the rest is sent."""
    if request.submodule:
        store = SubmoduleStore(clone, request.submodule)
        directory = git_lfs.objects_directory(store.git, store.directory)
    else:
        directory = git_lfs.objects_directory(clone.git, clone.common_dir)
    durable.make_directories(directory, 0o777)
    damaged = []
    for oid, size in request.sizes:
        # In git-lfs's own directory for such files, which is on the objects' disk and is swept.
        temporary = f"{os.path.dirname(directory)}/tmp/{oid}-{os.urandom(6).hex()}"
        durable.make_directories(os.path.dirname(temporary), 0o777)
        try:
            if receive_file(temporary, size, context, 0o666) == oid:
                path = git_lfs.object_path(directory, oid)
                durable.make_directories(os.path.dirname(path), 0o777)
                disk.rename(temporary, path)
            else:
                damaged.append(oid)
        finally:
            durable.remove_file(temporary)
    if damaged:
        raise TOOL_FAILED(
            f"the PM's Git LFS object {damaged[0]} is damaged",
            "Run `git lfs fsck`, then `git lfs pull`, on the PM.",
        )
