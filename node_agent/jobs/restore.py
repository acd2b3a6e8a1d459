"""Rebuilding the records of running jobs after the state directory was deleted.

A supervisor's command line names its job's directory, which proves that the job is this host's.
Once the records are back, the supervisor goes on to write the exit record as usual.
"""

import os
import time
from contextlib import suppress

from node_agent.jobs import records, registry
from node_agent.jobs.compat import exports
from node_agent.jobs.registry import Job
from node_agent.protocol.errors import OrcaError
from node_agent.system.process import processes
from node_agent.system.process.processes import Process
from node_agent.system.store import durable, host, locks

_MARKER = "restored.json"


class _Restored(durable.Record):
    at: float


def note(job: Job) -> str | None:
    """Return what `status` says of a job whose records were rebuilt, or None for any other."""
    if job.has(_MARKER):
        return "its records were deleted, and are rebuilt from its processes"
    return None


def if_state_was_deleted() -> None:
    """Restore lost jobs if there is a sign of any. Otherwise skip the costly scan of processes."""
    # A running supervisor may already have made the directory again, to write seen.json.
    if not os.path.isdir(registry.jobs_dir()) or any(
        not job.has(records.JOB) and not locks.is_locked(job.path(records.LAUNCH_LOCK))
        for job in registry.directories(registry.jobs_dir())
    ):
        lost_jobs()


def lost_jobs() -> bool:
    """Restore every running job that has no records. Return whether there was one."""
    everyone = sorted(processes.table().values(), key=lambda found: (found.started, found.pid))
    restored = False
    for supervisor in everyone:
        job = _supervised_by(supervisor)
        if job is None or job.has(records.JOB):
            continue
        # The job's first process leads a session, and is older than any orphan adopted since.
        children = (found for found in everyone if found.parent == supervisor.pid)
        if main := next((child for child in children if child.session == child.pid), None):
            with suppress(OSError, OrcaError):
                _write_records(job, supervisor, main)
                restored = True
    return restored


def _supervised_by(process: Process) -> Job | None:
    if not process.name.lower().startswith(("python", "pypy")):
        return None
    words = processes.arguments(process.pid)
    if len(words) < 4 or not words[-3].endswith("/node_agent/boot.py") or words[-2] != "supervise":
        return None
    job = Job(os.path.dirname(words[-1]))
    is_here = os.path.dirname(job.directory) == registry.jobs_dir()
    return job if is_here and processes.user_id(process.pid) == os.getuid() else None


def _write_records(job: Job, supervisor: Process, main: Process) -> None:
    import calendar

    listed = exports.read_listed(job.id)
    boot_script = processes.arguments(supervisor.pid)[-3:][0]
    environment = processes.environment(main.pid)
    devices = environment.get("CUDA_VISIBLE_DEVICES", "").split(",")
    started = time.strptime(registry.stamp_of(job.id).partition("-")[0], "%Y%m%dT%H%M%SZ")
    record = records.JobRecord(
        operation_id="",
        fingerprint="",
        started_at=calendar.timegm(started),
        boot_id=host.boot_id(),
        build_directory=boot_script.rsplit("/", 3)[0],
        # Only the program's name, since its arguments may hold a key.
        command=main.name,
        workdir=listed.workdir if listed else environment.get("PWD", "/"),
        log_path=listed.log_path if listed else registry.default_log_path(job),
        gpus=[device for device in devices if device.startswith("GPU-")],
    )
    # job.json comes last: with it but no supervisor on record, the launch would be undone.
    for name, content in (
        (records.SUPERVISOR, records.SupervisorRecord(supervisor.pin)),
        (records.START, records.StartRecord(main.pin)),
        (_MARKER, _Restored(time.time())),
        (records.JOB, record),
    ):
        with suppress(FileExistsError):  # Another command is restoring it too.
            durable.write_json(job.path(name), content, exclusive=True)
