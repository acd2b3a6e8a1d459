"""The jobs of remote-fleet, which may run beside us. Only a tagged session proves one alive."""

import time
from collections.abc import Collection
from contextlib import suppress
from functools import cached_property

from node_agent.jobs import registry
from node_agent.jobs.compat import exports
from node_agent.jobs.compat.exports import RemoteFleetExit, RemoteFleetRecord
from node_agent.protocol.errors import OrcaError
from node_agent.protocol.frames import NodeSettings
from node_agent.protocol.jobs import NOT_OUR_SESSION, JobStatus
from node_agent.system import config
from node_agent.system.process import processes, programs
from node_agent.system.process.ownership import Ownership
from node_agent.system.process.signal_order import SignalOrder
from node_agent.system.process.sweep import Swept, sweep
from node_agent.system.store import durable
from node_agent.system.tools.tmux import Pane, Tmux


class ForeignJobs:
    """remote-fleet's jobs at one moment. tmux is asked at most once, and only if needed."""

    def __init__(self, settings: NodeSettings) -> None:
        self._settings = settings

    def newest(
        self, session: str | None, limit: int, ours: Collection[str] = ()
    ) -> list[RemoteFleetRecord]:
        """List the newest `limit` jobs, and any older one that runs. `session` may be a job id."""
        names = durable.list_directory(exports.records_dir())
        ids = [name[:-5] for name in names if name.endswith(".json") and name[:-5] not in ours]
        if session:
            ids = [job_id for job_id in ids if session in (job_id, registry.session_of(job_id))]
        ids.sort(key=registry.stamp_of, reverse=True)
        found: list[RemoteFleetRecord] = []
        while ids and len(found) < limit:
            found += _foreign(ids.pop(0))
        if ids:
            with suppress(OrcaError):
                for job_id in {pane.job_id for pane in self._panes}.intersection(ids):
                    found += _foreign(job_id)
        return found

    def describe(self, listed: RemoteFleetRecord) -> JobStatus:
        job = JobStatus(
            node=self._settings.name,
            session=listed.session,
            job_id=listed.job_id,
            state="unknown",
            tool="remote-fleet",
            started_at=listed.started_at,
            workdir=listed.workdir,
            log_path=listed.log_path,
        )
        if (outcome := _outcome(listed)) is None:
            try:
                if self._pane_of(listed.job_id):
                    job.state = "running"
                    return job
                job.note = "remote-fleet's job, with no session on this host and no exit record"
            except OrcaError as error:
                job.note = error.message
            outcome = _outcome(listed)  # It may have ended while we asked.
        if outcome:
            job.exit_code, job.finished_at, job.note = outcome.exit_code, outcome.finished_at, None
            job.state = "failed" if outcome.exit_code else "succeeded"
            if outcome.stopped_by_remote_fleet:
                job.state = "stopped"
        return job

    def stop(self, job: JobStatus, grace: float, signal_number: int) -> Swept:
        """Stop one of remote-fleet's jobs. Raise if no tmux session is provably that job's."""
        listed = exports.read_listed(job.job_id)
        pane = self._pane_of(job.job_id) if job.exit_code is None else None
        if listed is None or pane is None:
            if job.exit_code is None:
                self.refuse_unowned_session(job.session)
            return Swept()
        known = Ownership(None, main=processes.pin_of(pane.pid))
        swept = sweep(known, grace, order=SignalOrder(signal_number))
        if not swept.survivors:
            with suppress(OrcaError):  # As a rule it has closed by now, unless `remain-on-exit`.
                tmux = Tmux(self._settings.tmux)
                if any(p.pane_id == pane.pane_id and p.pid == pane.pid for p in tmux.panes()):
                    tmux.run(["kill-pane", "-t", pane.pane_id])
            _record_stop(listed)
        return swept

    def refuse_unowned_session(self, session: str) -> None:
        """Raise if a tmux session has this name, since nothing proves that it is a job's."""
        if any(pane.session == session for pane in self._panes):
            raise NOT_OUR_SESSION(
                f"the tmux session {session} does not carry the id of a job of that name",
                "It was left alone. If it is yours, end it with tmux.",
            )

    @cached_property
    def _panes(self) -> list[Pane]:
        # A login node needs no tmux. Anywhere else it has gone missing, with what it knew.
        if not programs.find(self._settings.tmux or "tmux") and config.uses_slurm(self._settings):
            return []
        return Tmux(self._settings.tmux).panes()

    def _pane_of(self, job_id: str) -> Pane | None:
        # Any later pane is one that a person opened.
        tagged = (pane for pane in self._panes if pane.job_id == job_id)
        first = min(tagged, key=lambda pane: int(pane.pane_id[1:]), default=None)
        return first if first and not first.is_dead else None


def _foreign(job_id: str) -> list[RemoteFleetRecord]:
    listed = exports.read_listed(job_id)
    return [listed] if listed and listed.host is None and listed.job_id == job_id else []


def _outcome(listed: RemoteFleetRecord) -> RemoteFleetExit | None:
    for path in (listed.status_path, exports.displaced_outcome_path(listed.job_id)):
        if (outcome := exports.read_outcome(path)) and outcome.job_id == listed.job_id:
            return outcome
    return None


def _record_stop(listed: RemoteFleetRecord) -> None:
    if _outcome(listed) is None:
        now = exports.iso(time.time())
        outcome = RemoteFleetExit(
            exports.STOPPED_EXIT_CODE, now, listed.job_id, listed.session, True
        )
        with suppress(OSError):
            exports.write_last_line(listed.log_path, outcome)
        durable.write_json(listed.status_path, outcome)
