"""Judging a job from its records and this host's processes, without asking tmux."""

from contextlib import suppress

from node_agent.jobs import handshake, job_processes, records, verdicts
from node_agent.jobs.registry import Job
from node_agent.jobs.verdicts import Verdict
from node_agent.protocol.errors import OrcaError
from node_agent.system.process import processes
from node_agent.system.store import host, locks
from node_agent.system.tools.tmux import FALLBACK_SOCKET


def judge(job: Job) -> Verdict:
    return verdicts.recorded_or(job, _judge_unended)


def _judge_unended(job: Job) -> Verdict:
    same_boot = job.record.boot_id == host.boot_id()
    if same_boot:
        supervisor = job.read(records.SUPERVISOR, records.SupervisorRecord)
        if supervisor and supervisor.pin and processes.is_alive(supervisor.pin):
            note = _tmux_note(job, supervisor)
            return Verdict("running", note=note, starting=not handshake.start_is_reported(job))
        if locks.is_locked(job.path(records.LAUNCH_LOCK)):
            return Verdict("running", note="starting", starting=True)
    with suppress(OrcaError):
        if handshake.is_abandoned(job):
            return Verdict("unknown", note="its launch was interrupted", abandoned=True)
    return _judge_unsupervised(job) if same_boot else _gone(job, "the node has restarted")


def _tmux_note(job: Job, supervisor: records.SupervisorRecord) -> str | None:
    if job.has(records.HANGUP):
        return "its tmux session is gone"
    if (supervisor.tmux_socket or "").endswith(f"/{FALLBACK_SOCKET}"):
        return f"your tmux server could not start it, so it is in `tmux -L {FALLBACK_SOCKET}`"
    return None


def _judge_unsupervised(job: Job) -> Verdict:
    known = job_processes.of(job)
    if known.reaper and processes.is_alive(known.reaper):  # It started while we looked.
        return Verdict("running")
    stop = job.try_read(records.STOP, records.StopRecord)
    if stop and processes.is_alive(stop.by) and not job.has(records.EXIT):
        return Verdict("running", note="being stopped")
    if (known.main and processes.is_alive(known.main)) or known.look().owned or known.look().owned:
        return Verdict("running", note="its supervisor is gone, so its exit code will be lost")
    return _gone(job, "it ended with no supervisor to record how")


def _gone(job: Job, note: str) -> Verdict:
    from node_agent.jobs import ending  # Slow to load, and seldom needed.

    # The supervisor may have written its record, and exited, since we first looked.
    with suppress(OSError):
        ending.finish_unsupervised(job, stopped_on_purpose=job.has(records.STOP))
    return verdicts.recorded(job) or Verdict("orphaned", note=note)
