"""A worker's STATUS.json, which it writes itself and which may be half-written or wrong."""

import json
import math
import os
from collections.abc import Sequence
from itertools import islice
from typing import Any

from msgspec import Struct

from node_agent.protocol.agents import AgentActivity
from node_agent.protocol.workers import ReportStatus
from node_agent.system.store import beneath
from node_agent.system.store.regular import open_regular
from node_agent.workers.record import WorkerRecord

FILE = "STATUS.json"
MAX_BYTES = 256 << 10

_STATUSES: dict[str, ReportStatus] = {
    "running": "running",
    "blocked": "blocked",
    "done": "done",
    "completed": "done",
    "finished": "done",
    "failed": "failed",
    "stopped": "stopped",
}
_MAX_TEXT, _MAX_ITEMS, _MAX_DEPTH, _MAX_SHOWN_BYTES = 1000, 40, 4, 16 << 10
_DOCUMENTED = ("status", "phase", "progress", "updated_at", "current_action", "blocker")


class Report(Struct):
    fields: dict[str, Any] | None = None
    # None unless the file gives a known status and belongs to the present round of work.
    status: ReportStatus | None = None
    problem: str | None = None

    @property
    def is_terminal(self) -> bool:
        """Whether the report is final, and so permits cleanup. `blocked` is not."""
        return self.status in ("done", "failed", "stopped")


def paths(record: WorkerRecord) -> tuple[str, str]:
    """Return the path that we ask for, and the one that tasks for the dispatch scripts ask for."""
    older = f"{record.worktree.path}/.claude/agent-sessions/{record.session}"
    return f"{record.worktree.context_dir}/{FILE}", f"{older}/{FILE}"


def read(record: WorkerRecord, agent: AgentActivity) -> Report:
    """Return the latest report. `agent` says when the worker was last given more to do."""
    tree = record.worktree
    return latest(paths(record), agent.follow_up_at, tree.path if tree.sandboxed else None)


def latest(
    files: Sequence[str], follow_up_at: float | None = None, root: str | None = None
) -> Report:
    """Return the report in the newest of these files. No link under `root` is followed."""
    written = [(at, path) for path in files if (at := _modified(path)) is not None]
    if not written:
        return Report()
    written_at, path = max(written)
    try:
        fields = _load(path, root)
    except (OSError, ValueError, RecursionError) as error:
        return Report(problem=f"{FILE} cannot be read: {getattr(error, 'strerror', error)}")
    status = status_in(fields)
    if status is None:
        return Report(fields, problem=f"{FILE} gives no known status")
    fields["status"] = status
    if written_at < (follow_up_at or 0):
        return Report(fields, problem=f"{FILE} is older than the last follow-up")
    return Report(fields, status)


def status_in(fields: dict[str, Any]) -> ReportStatus | None:
    said = fields.get("status")
    return _STATUSES.get(said.strip().lower()) if isinstance(said, str) else None


def _modified(path: str) -> float | None:
    try:
        return os.stat(path).st_mtime
    except OSError:
        return None


def _load(path: str, root: str | None) -> dict[str, Any]:
    with open(beneath.open_file(root, path) if root else open_regular(path), "rb") as file:
        data = file.read(MAX_BYTES + 1)
    if len(data) > MAX_BYTES:
        raise ValueError(f"it is larger than {MAX_BYTES >> 10} KiB")
    document = json.loads(data, strict=False)
    if not isinstance(document, dict):
        raise ValueError("it is not a JSON object")
    fields: dict[str, Any] = _bounded(document, _MAX_DEPTH)
    if len(data) > _MAX_SHOWN_BYTES and len(repr(fields)) > _MAX_SHOWN_BYTES:
        fields = {"_cut": f"the rest is in {path}"}
    # However much else there is, these are shown.
    return fields | {key: _bounded(document[key], 1) for key in _DOCUMENTED if key in document}


def _bounded(value: Any, depth: int) -> Any:
    """Make `value` fit in any frame: short, shallow, valid UTF-8, with 64-bit numbers."""
    if isinstance(value, str):
        text = value if len(value) <= _MAX_TEXT else f"{value[:_MAX_TEXT]}…"
        return text.encode(errors="replace").decode()
    if isinstance(value, dict | list) and depth == 0:
        return "…"
    if isinstance(value, dict):
        pairs = islice(value.items(), _MAX_ITEMS)
        kept = {_bounded(key, 0): _bounded(child, depth - 1) for key, child in pairs}
        return kept | {"…": "…"} if len(value) > _MAX_ITEMS else kept
    if isinstance(value, list):
        items = [_bounded(child, depth - 1) for child in value[:_MAX_ITEMS]]
        return [*items, "…"] if len(value) > _MAX_ITEMS else items
    if isinstance(value, int | float) and (abs(value) >= 1 << 63 or math.isnan(value)):
        return _bounded(str(value), 0)
    return value
