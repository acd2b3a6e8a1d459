"""The workers that the dispatch scripts started. We only show and count them."""

from contextlib import suppress

from node_agent.protocol.errors import OrcaError
from node_agent.protocol.jobs import State
from node_agent.protocol.script_workers import LookAtScriptWorkers, ScriptWorker
from node_agent.protocol.workers import WorkerStatus
from node_agent.system.context import Context
from node_agent.system.tools.git import find_checkout
from node_agent.system.tools.tmux import Tmux
from node_agent.workers import listing, orca_app, report
from node_agent.workers.admission.lease_files import LeaseFiles

_ENDINGS: dict[str | None, State] = {"done": "succeeded", "failed": "failed", "stopped": "stopped"}


def look(request: LookAtScriptWorkers, context: Context) -> list[WorkerStatus]:
    sessions = None
    with suppress(OrcaError):
        panes = Tmux(context.settings.tmux).panes()
        sessions = {pane.session for pane in panes if not (pane.job_id or pane.is_dead)}
    theirs = (worker for worker in request.workers if not listing.named(worker.session))
    return [_describe(worker, _is_alive(worker, sessions, context), context) for worker in theirs]


def _is_alive(worker: ScriptWorker, sessions: set[str] | None, context: Context) -> bool | None:
    """Return whether it runs, or None if unknown. `sessions` are tmux's; None if tmux failed."""
    if sessions and worker.session in sessions:
        return True
    if not orca_app.is_installed():
        return None if sessions is None else False
    # It may run in a terminal of the app, whose handle only its lease has.
    with suppress(OrcaError, OSError):
        if worker.root:
            clone = find_checkout(context.path(worker.root))
            return LeaseFiles(clone.common_dir, context.settings.tmux).is_held_by(worker.session)
    return None


def _describe(worker: ScriptWorker, is_alive: bool | None, context: Context) -> WorkerStatus:
    path = worker.status_file and context.path(worker.status_file)
    said = report.latest([path] if path else [])
    if is_alive:
        state: State = "running"
    else:
        state = _ENDINGS.get(said.status, "unknown" if is_alive is None else "orphaned")
    return WorkerStatus(
        node=context.settings.name,
        session=worker.session,
        job_id="",
        state=state,
        tool="dispatch-scripts",
        note="another tool (the dispatch scripts) started it: use that to stop or remove it",
        holds_slot=is_alive is not False and not said.is_terminal,
        status_file=path,
        report=said.fields,
        reported=said.status,
        report_problem=said.problem,
    )
