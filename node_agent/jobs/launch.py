"""Starting a job exactly once.

The commit point is the supervisor's exclusive creation of supervisor.json. Before it, a failed or
killed launch is undone, by its launcher or by the next one; after it, the job is never undone.
"""

import os
import time
from collections.abc import Callable
from contextlib import ExitStack, suppress
from typing import Protocol

import msgspec

from node_agent.jobs import handshake, ports, records, registry, retention, runners, state, undo
from node_agent.jobs.registry import Job
from node_agent.jobs.runners.base import LocalRunner
from node_agent.protocol.errors import STATE_UNREADABLE, OrcaError
from node_agent.protocol.frames import NodeSettings
from node_agent.protocol.jobs import (
    LAUNCH_FAILED,
    LAUNCH_UNCERTAIN,
    LOG_EXISTS,
    SESSION_IN_USE,
    check_session,
)
from node_agent.protocol.run import Command
from node_agent.system.process import login
from node_agent.system.store import build, durable, host, locks

_SHOWN_COMMAND_CHARS = 1000


class AdmittedJob(msgspec.Struct, kw_only=True):
    """What to run, as admission decided it.

    A worker has no `command`. Its watcher supplies one, and `title` is shown in its place.
    """

    workdir: str
    command: Command | None = None
    title: str = ""
    log_path: str | None = None
    append_log: bool = False
    tty: bool = False
    gpus: list[str] = []
    env: dict[str, str] = {}
    time_limit_seconds: float | None = None


class Steps(Protocol):
    def admit(self, job: Job, /) -> AdmittedJob:
        """Decide what to run, or refuse by raising.

        This runs under the admission lock, when `job` has a directory but no record yet.
        """

    def prepare(self, job: Job, /) -> None:
        """Do the slow work, after the lock is released. Tag any process of it with `job.id`."""


def launch(
    session: str,
    operation_id: str,
    fingerprint: str,
    steps: Steps,
    settings: NodeSettings,
    undo_steps: Callable[[Job], None],
    runner: LocalRunner | None = None,
) -> tuple[Job, bool]:
    """Start a job. Return it, and whether an earlier try had already started it.

    `undo_steps` takes back what `admit` and `prepare` did for any job, ours or an abandoned one.
    """
    check_session(session, new=True)
    runner = runner or runners.for_launch()
    program = runner.require_program(settings)
    while True:
        with ExitStack() as launching:
            with registry.admission():
                undo.abandoned_launches(undo_steps)
                earlier = find_repeat(session, operation_id, fingerprint)
                if earlier is None:
                    _require_free_name(session)
                    retention.archive_old_jobs()
                    with runner.new_job(session) as job:
                        launching.enter_context(locks.locked(job.path(records.LAUNCH_LOCK), 10))
                        with undo.on_failure(job, undo_steps):
                            admitted = steps.admit(job)
                            ports.assign(job, admitted.env)
                            reserve(job, admitted, operation_id, fingerprint, program)
            if earlier is None:
                with undo.on_failure(job, undo_steps):
                    steps.prepare(job)
                    _start(job, admitted, settings, runner)
                return job, False
        if has_started(earlier):
            return earlier, True


def find_repeat(session: str, operation_id: str, fingerprint: str) -> Job | None:
    """Return the job that this operation made, or a running one that the same command made."""
    jobs = registry.named(session)
    for job in jobs:
        with suppress(OrcaError):
            if job.record.operation_id == operation_id:
                return job
            if job.record.fingerprint == fingerprint and state.judge(job).state == "running":
                return job
    if jobs:
        _require_known_origin(jobs[0])
    return None


def _require_known_origin(latest: Job) -> None:
    """Raise if this job has ended, and may be the one that an earlier try of our launch started."""
    try:
        latest.read(records.JOB, records.JobRecord)
    except OrcaError as error:
        if not state.judge(latest).is_live:  # Otherwise it holds the name anyway.
            raise STATE_UNREADABLE(
                f"whether this launch has run already is not known: {error.message}",
                f"Repair the file. To run it regardless, remove {latest.directory}",
            ) from error


def has_started(job: Job) -> bool:
    """Wait for another process's launch of `job`. Return False if it was, or will be, undone."""
    deadline = time.monotonic() + handshake.START_SECONDS
    while (verdict := state.judge(Job(job.directory))).starting:
        if time.monotonic() >= deadline:
            raise _uncertain(job, "an earlier try is still starting it")
        time.sleep(0.02)
    return job.has(records.JOB) and not verdict.abandoned


def _require_free_name(session: str) -> None:
    for job in registry.named(session):
        if (verdict := state.judge(job)).is_live:
            why = f" ({verdict.note})" if verdict.note else ""
            raise SESSION_IN_USE(
                f"{session} is the name of other work, whose state is {verdict.state}{why}",
                f"Choose another name, or end it with: orca-ctl stop {session}",
            )


def reserve(
    job: Job, admitted: AdmittedJob, operation_id: str, fingerprint: str, program: str | None
) -> None:
    """Write job.json, with which the job holds its name, its log and its GPUs."""
    if admitted.log_path:
        require_free_log(admitted.log_path, admitted.append_log)
    shown = admitted.title if admitted.command is None else login.as_typed(admitted.command)
    record = records.JobRecord(
        kind="worker" if admitted.command is None else "job",
        operation_id=operation_id,
        fingerprint=fingerprint,
        started_at=time.time(),
        boot_id=host.boot_id(),
        build_directory=build.DIRECTORY,
        command=shown[:_SHOWN_COMMAND_CHARS],
        workdir=admitted.workdir,
        log_path=admitted.log_path or registry.default_log_path(job),
        tty=admitted.tty or admitted.command is None,
        gpus=admitted.gpus,
        runner_program=program,
    )
    durable.write_json(job.path(records.JOB), record)


def require_free_log(path: str, appending: bool) -> None:
    """Raise if a job may not write its log to `path`."""
    if os.path.lexists(path) and not (appending and os.path.isfile(path)):
        raise LOG_EXISTS(f"{path} exists", "Name a new file, or add to a log with --append-log.")
    for other in registry.unfinished():
        record = other.try_read(records.JOB, records.JobRecord)
        same = record and os.path.realpath(record.log_path) == os.path.realpath(path)
        if same and state.judge(other).is_live:
            raise LOG_EXISTS(f"{other.session} is writing to {path}", "Name another file.")


def write_spec(job: Job, admitted: AdmittedJob, settings: NodeSettings) -> None:
    """Write down what the job's supervisor is to run."""
    spec = records.Spec(
        seed=login.seed(),
        command=admitted.command,
        env=ports.variables(job) | admitted.env,
        shell_init=settings.shell_init,
        umask=login.own_umask(),
        append_log=admitted.append_log,
        time_limit_seconds=admitted.time_limit_seconds,
    )
    durable.write_json(job.path(records.SPEC), spec, sync=False)


def _start(job: Job, admitted: AdmittedJob, settings: NodeSettings, runner: LocalRunner) -> None:
    write_spec(job, admitted, settings)
    reported = runner.start(job, settings)
    start = job.read(records.START, records.StartRecord)
    if start is None and reported:
        return
    if start is None and job.has(records.SUPERVISOR):
        supervisor = job.read(records.SUPERVISOR, records.SupervisorRecord)
        if supervisor and supervisor.pin is None:
            raise LAUNCH_FAILED(f"{job.session} did not start: it was stopped", "Launch it again.")
        raise _uncertain(job, "its supervisor did not report")
    if start is None or start.main is None:
        reason = start.error if start else "its supervisor ended at once; is the disk full?"
        raise LAUNCH_FAILED(f"{job.session} did not start: {reason}", "Fix that and try again.")


def _uncertain(job: Job, reason: str) -> OrcaError:
    return LAUNCH_UNCERTAIN(
        f"{job.session} may or may not have started: {reason}",
        f"Repeat the same command, or look with: orca-ctl status {job.session}",
    )
