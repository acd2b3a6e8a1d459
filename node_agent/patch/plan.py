"""Working out, in memory, everything that a patch will do or why it cannot."""

import os
import time
from contextlib import suppress

from msgspec import Struct

from node_agent.patch.conflicts import MAX_CONFLICTS, ConflictError, changed_since_read
from node_agent.patch.content import Content, Splice
from node_agent.patch.edit import edit
from node_agent.patch.lines import Lines
from node_agent.patch.parse import Section
from node_agent.patch.workdir import (
    FileSnapshot,
    as_conflict,
    confine,
    missing_directories,
    read_snapshot,
    require_writable,
)
from node_agent.patch.writes import Write
from node_agent.protocol.digests import sha256
from node_agent.protocol.errors import TOO_LARGE
from node_agent.protocol.patch import (
    BAD_TARGET,
    MAX_FILE_BYTES,
    MAX_PLANNING_SECONDS,
    MAX_TOTAL_BYTES,
    UNSAFE_PATH,
    Conflict,
    FileResult,
    Patch,
)

_MAX_WARNINGS = 100
_Identity = str | tuple[int, int]


class PlannedFile(Struct):
    result: FileResult
    before: FileSnapshot | None
    after: Content | None
    splices: list[Splice]

    def changes_something(self) -> bool:
        result = self.result
        return result.move_to is not None or result.sha256_before != result.sha256_after


class PatchPlan(Struct):
    workdir: str
    files: list[PlannedFile] = []
    conflicts: list[Conflict] = []
    warnings: list[str] = []

    def writes(self) -> list[Write]:
        """List the writes. Removals come last, so that a moved file always exists somewhere."""
        writes = []
        for file in filter(PlannedFile.changes_something, self.files):
            path = os.path.join(self.workdir, file.result.path)
            attributes = file.before.attributes if file.before else None
            if file.result.move_to:
                destination = os.path.join(self.workdir, file.result.move_to)
                writes.append(Write(destination, None, file.after, attributes))
                writes.append(Write(path, file.before, None, None))
            else:
                writes.append(Write(path, file.before, file.after, attributes))
        return sorted(writes, key=lambda write: write.data is None)


def make_plan(
    workdir: str, sections: list[Section], request: Patch, held: dict[str, ConflictError]
) -> PatchPlan:
    """Plan every section, collecting the conflicts.

    `held` maps each real path that an interrupted patch still holds to the error that refuses it.
    """
    _check_total_size(workdir, [*(section.path for section in sections), *request.expected_sha256])
    planner = _Planner(workdir, request, held)
    plan = planner.plan
    for section in sections:
        try:
            plan.files.append(planner.plan_section(section))
        except ConflictError as error:
            error.conflict.patch_line = error.conflict.patch_line or section.patch_line
            plan.conflicts.append(error.conflict)
            if len(plan.conflicts) == MAX_CONFLICTS:
                break
    else:
        plan.conflicts += planner.check_other_expectations()[: MAX_CONFLICTS - len(plan.conflicts)]
    if (omitted := len(plan.warnings) - _MAX_WARNINGS) > 0:
        plan.warnings[_MAX_WARNINGS:] = [f"{omitted} more warnings: see `matches` of each file"]
    return plan


def _check_total_size(workdir: str, names: list[str]) -> None:
    sizes = {}
    for name in names:
        with suppress(ConflictError, OSError):  # Planning will say what is wrong with it.
            path = os.path.join(workdir, confine(workdir, name.removeprefix(f"{workdir}/")))
            sizes[path] = min(os.lstat(path).st_size, MAX_FILE_BYTES)
    if sum(sizes.values()) > MAX_TOTAL_BYTES:
        raise TOO_LARGE(
            f"the patch's files hold more than {MAX_TOTAL_BYTES >> 20} MiB", "Split it."
        )


class _Planner:
    def __init__(self, workdir: str, request: Patch, held: dict[str, ConflictError]) -> None:
        self.plan = PatchPlan(workdir)
        self._request = request
        self._held = held
        self._deadline = time.monotonic() + MAX_PLANNING_SECONDS
        self._expected = {
            os.path.realpath(os.path.join(workdir, name)): (name, digest and digest.lower())
            for name, digest in request.expected_sha256.items()
        }
        # Real paths and inodes that a section has named, and directories that one will make.
        self._reserved: set[_Identity] = set()
        self._new_directories: set[str] = set()

    def plan_section(self, section: Section) -> PlannedFile:
        name, before = self._reserve(section.path)
        if section.action == "add":
            return self._plan_add(name, before, section)
        if before is None:
            error = ConflictError(BAD_TARGET, name, "there is no such file")
            if section.action == "delete" or self._is_there(section.move_to):
                _mark_applied(error)
            raise error
        self._require_writable(name, before, section.action == "delete" or bool(section.move_to))
        if section.action == "update":
            return self._plan_update(name, before, section)
        lines = Lines(before.data).count
        result = FileResult(name, "delete", removed=lines, sha256_before=before.sha256)
        return PlannedFile(result, before, None, [Splice(0, len(before.data), b"")])

    def check_other_expectations(self) -> list[Conflict]:
        """Check the expected hashes of the files that the patch does not change."""
        conflicts = []
        for path, (name, digest) in self._expected.items():
            try:
                if not path.startswith(os.path.join(self.plan.workdir, "")):
                    raise ConflictError(UNSAFE_PATH, name, "the path leads outside the workdir")
                current = _read(name, path)
                if digest != (current.sha256 if current else None):
                    raise changed_since_read(name)
            except ConflictError as error:
                conflicts.append(error.conflict)
        return conflicts

    def _plan_add(self, name: str, before: FileSnapshot | None, section: Section) -> PlannedFile:
        after = b"\n".join([*section.lines, b""])
        if before:
            hint = "Update it, or delete it in an earlier patch."
            error = ConflictError(BAD_TARGET, name, "the file exists already", hint)
            if before.data == after:
                _mark_applied(error)
            raise error
        self._require_writable(name, None, removing=False)
        result = FileResult(name, "add", added=len(section.lines), sha256_after=sha256(after))
        return PlannedFile(result, None, Content(after), [Splice(0, 0, after)])

    def _plan_update(self, name: str, before: FileSnapshot, section: Section) -> PlannedFile:
        result = FileResult(name, "update")
        if section.move_to is not None:
            result.action = "move"
            result.move_to, occupant = self._reserve(section.move_to)
            if occupant:
                raise ConflictError(BAD_TARGET, result.move_to, "the destination exists already")
            self._require_writable(result.move_to, None, removing=False)
        _require_utf8(name, before.data)
        done = edit(before.data, section, strict=self._request.strict, deadline=self._deadline)
        after = Content(before.data, done.splices)
        if after.size > MAX_FILE_BYTES:
            raise TOO_LARGE(f"{name} would be larger than {MAX_FILE_BYTES >> 20} MiB")
        result.added, result.removed, result.matches = done.added, done.removed, done.matches
        result.sha256_after, result.sha256_before = after.sha256(), before.sha256
        self.plan.warnings += done.warnings
        return PlannedFile(result, before, after, done.splices)

    def _reserve(self, typed: str) -> tuple[str, FileSnapshot | None]:
        """Reserve a path for one section.

        Return its normalised name, and the file that is there.
        """
        name = confine(self.plan.workdir, typed)
        path = os.path.join(self.plan.workdir, name)
        if path in self._held:
            raise self._held[path]
        current = _read(name, path)
        self._require_as_last_seen(name, path, current)
        identities: set[_Identity] = {path, current.inode} if current else {path}
        if not self._reserved.isdisjoint(identities):
            hint = "Put all the changes to one file in one section."
            raise ConflictError(UNSAFE_PATH, typed, "the patch names this file twice", hint)
        directories = missing_directories(path)
        if path in self._new_directories or not self._reserved.isdisjoint(directories):
            raise ConflictError(UNSAFE_PATH, typed, "one path would be a file and a directory")
        self._reserved.update(identities)
        self._new_directories.update(directories)
        return name, current

    def _require_as_last_seen(self, name: str, path: str, current: FileSnapshot | None) -> None:
        if path in self._expected:
            _, wanted = self._expected.pop(path)
        elif current and path in self._request.known_sha256:
            wanted = self._request.known_sha256[path]
        else:
            # A file that has gone cannot be read again, and holds nothing to overwrite.
            return
        if wanted != (current.sha256 if current else None):
            raise changed_since_read(name)

    def _require_writable(self, name: str, current: FileSnapshot | None, removing: bool) -> None:
        with as_conflict(name):
            require_writable(os.path.join(self.plan.workdir, name), current, removing=removing)

    def _is_there(self, typed: str | None) -> bool:
        workdir = self.plan.workdir
        return typed is not None and os.path.lexists(os.path.join(workdir, confine(workdir, typed)))


def _read(name: str, path: str) -> FileSnapshot | None:
    with as_conflict(name):
        return read_snapshot(path)


def _mark_applied(error: ConflictError) -> None:
    error.conflict.message += "; the change seems to be applied already"
    error.conflict.seems_applied = True


def _require_utf8(name: str, data: bytes) -> None:
    if data.isascii():
        return
    # A block at a time, since one emoji would make the whole text four times its size.
    line = 1
    for block in Lines(data).blocks():
        try:
            line += block.decode().count("\n")
        except UnicodeDecodeError as error:
            line += block.count(b"\n", 0, error.start)
            hint = "Only UTF-8 text can be updated: convert it, or replace it with `push`."
            raise ConflictError(BAD_TARGET, name, f"line {line} is not UTF-8", hint) from error
