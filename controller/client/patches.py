"""Patches and their rollback, with an answer even when the reply is lost."""

import os
import re
from collections.abc import Mapping
from contextlib import suppress
from typing import TypeVar

from msgspec.structs import replace

from controller.client.base import Client
from controller.link.retry import retry
from controller.state.operation_ids import operation_id, retire_id
from node_agent.protocol.errors import REPLY_LOST, Exit, OrcaError
from node_agent.protocol.frames import Request
from node_agent.protocol.patch import (
    WHITESPACE,
    History,
    Patch,
    PatchHistory,
    PatchResult,
    Rollback,
    RollbackResult,
    check_patch_id,
    check_patch_text,
)

R = TypeVar("R")

_PAUSES_BEFORE_ASKING = (0.5, 2)


class _KeepTheId(Exception):
    """Leaves an operation unanswered, so that repeating the command finishes it."""


class PatchClient(Client):
    def patch(
        self,
        workdir: str,
        patch: str,
        *,
        expected_sha256: Mapping[str, str | None] | None = None,
        dry_run: bool = False,
        strict: bool = False,
        patch_id: str | None = None,
    ) -> PatchResult:
        """Apply a patch in Codex's apply_patch format under `workdir`, whole or not at all.

        A conflict is a result, not an exception: `error` is None only if all went well.
        A file that changed since this client last read or patched it is refused, and so is one
        that differs from `expected_sha256` (None for a file that must be absent).
        `strict` refuses loose and ambiguous matches. Under one `patch_id` a patch applies once.
        """
        check_patch_text(patch)
        request = Patch(workdir, patch, dict(expected_sha256 or {}), dry_run, strict, patch_id)
        if patch_id is not None:
            check_patch_id(patch_id)
        if patch_id is not None or dry_run:
            return self._send_patch(request)
        result = self._send_under_saved_id(request)
        if _was_undone(result):  # Then this is a new command, not a repeat of that try.
            retire_id(result.patch_id)
            result = self._send_under_saved_id(request)
        return result

    def rollback(self, patch_id: str, *, force: bool = False) -> RollbackResult:
        """Put back the files of a patch, even an interrupted one, as they were before it.

        Files edited since make it a `conflict`, unless `force`, which first saves them.
        """
        check_patch_id(patch_id)
        request = Rollback(patch_id, force)
        result = self._call_until_settled(request, request, patch_id)
        if result.error is None:
            self._learn(result, is_new=False, is_current=result.state == "rolled_back")
        return result

    def patch_history(self, patch_id: str | None = None, *, limit: int = 20) -> History:
        """List the node's patches, newest first; or wait for the named one, and return it."""
        return self._call(PatchHistory(patch_id, limit))

    def _send_under_saved_id(self, request: Patch) -> PatchResult:
        with suppress(_KeepTheId), operation_id(self.name, request, self._once_shown) as saved_id:
            result = self._send_patch(replace(request, patch_id=saved_id))
            if result.state == "partial":
                raise _KeepTheId
        return result

    def _send_patch(self, request: Patch) -> PatchResult:
        request.known_sha256 = self._known_hashes.named(_file_names(request.patch))
        result = self._call_until_settled(
            request, replace(request, settling=True), request.patch_id
        )
        if result.error is None:
            is_current = result.state != "already_applied"
            is_new = result.state != "clean" and not _was_undone(result)
            self._learn(result, is_new=is_new, is_current=is_current)
        return result

    def _call_until_settled(self, request: Request[R], again: Request[R], id_: str | None) -> R:
        """Send `request`. If its reply is lost, send `again` until the node gives the outcome.

        The first request may even still be on its way to the node.
        """
        try:
            return self._call(request)
        except OrcaError as error:
            if not REPLY_LOST.matches(error):
                raise
            lost = error
        self._notify(f"{self.name}: the reply was lost; asking what happened")
        try:
            return retry(lambda: self._call(again), _PAUSES_BEFORE_ASKING, when=_got_no_answer)
        except OrcaError as error:
            if error.exit_code in (Exit.REFUSED, Exit.USAGE):
                raise
        hint = f"{lost.hint} Or ask: orca-ctl patches {id_} -n {self.name}"
        raise REPLY_LOST(lost.message, hint, patch_id=id_)

    def _learn(
        self, result: PatchResult | RollbackResult, *, is_new: bool, is_current: bool
    ) -> None:
        """Remember the files as they are after the patch if `is_new`, else as before it.

        A replayed result must not overwrite a newer hash from a later read.
        """
        for file in result.files:
            sides = {file.path: (file.sha256_before, None if file.move_to else file.sha256_after)}
            if file.move_to:
                sides[file.move_to] = (None, file.sha256_after)
            for name, (before, after) in sides.items():
                path = os.path.join(result.workdir, name)
                if is_current or self._known_hashes.recall(path) in (None, before, after):
                    self._known_hashes.remember(path, after if is_new else before)


def _got_no_answer(error: OrcaError) -> bool:
    return REPLY_LOST.matches(error) or error.exit_code == Exit.UNREACHABLE


def _was_undone(result: PatchResult) -> bool:
    """Return whether an earlier try applied the patch, and every file was since put back."""
    return result.state == "already_applied" and {file.state for file in result.files} == {"old"}


def _file_names(patch: str) -> set[str]:
    """The last component of every path that a header may name."""
    paths = re.findall(r"\*\*\* (?:Add File|Update File|Delete File|Move to): (.*)", patch)
    return {os.path.basename(path.rstrip(WHITESPACE)) for path in paths}
