"""The patches that remote-fleet left half applied. We only read its backups."""

import os
import re

import msgspec

from node_agent.patch import journal as store
from node_agent.patch.conflicts import ConflictError
from node_agent.protocol.patch import UNFINISHED
from node_agent.system.store import durable
from node_agent.system.store.regular import open_regular

# Once it has undone a patch it renames the backup, in which the state may still say `prepared`.
_UNDONE = re.compile(r"\.[a-z_-]+-\d{8}T\d{6}Z(\.\d+)?\Z")


class _File(msgspec.Struct):
    path: str
    move_to: str | None = None


class _Manifest(msgspec.Struct):
    workdir: str
    files: list[_File]
    # Its version 1 has no state.
    state: str = "committed"


def held_paths() -> dict[str, ConflictError]:
    """Map the real path of each file in those patches to the error that refuses it."""
    held = {}
    for patch_id in durable.list_directory(store.backups_dir()):
        manifest = _read_manifest(patch_id)
        if manifest is None or manifest.state != "prepared" or _UNDONE.search(patch_id):
            continue
        reason = f"remote-fleet's patch {patch_id} was interrupted while it changed this file"
        hint = (
            "Undo it with remote-fleet's orca_rollback. Or repair its files by hand, and then move "
            f"{store.backup_dir(patch_id)} out of {store.backups_dir()}."
        )
        for file in manifest.files:
            for name in filter(None, (file.path, file.move_to)):
                path = os.path.realpath(os.path.join(manifest.workdir, name))
                held[path] = ConflictError(UNFINISHED, path, reason, hint)
    return held


def _read_manifest(patch_id: str) -> _Manifest | None:
    """Read a backup's manifest. Return None if it is ours, or remote-fleet could not read it."""
    try:
        with open(open_regular(f"{store.backup_dir(patch_id)}/manifest.json"), "rb") as file:
            return msgspec.json.decode(file.read(), type=_Manifest)
    except (OSError, ValueError):
        return None
