"""What Slurm runs on a compute node: claim one point, run it as a job, and pass the news on."""

import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, suppress

from node_agent.jobs import allocation, commands, launch, ports, records, registry, retention
from node_agent.jobs.registry import Job
from node_agent.jobs.runners.slurm import attending, judging, listing, resources
from node_agent.protocol.errors import LOCK_BUSY, Exit, OrcaError
from node_agent.protocol.jobs import DEFAULT_GRACE_SECONDS, Launch
from node_agent.queue import batches, entries, launches, store
from node_agent.queue.batches import Batch, Ending
from node_agent.queue.entries import Entry
from node_agent.queue.slurm import advancing, endings, gates, handing_over
from node_agent.queue.slurm_jobs import HELD, OPEN, REQUEUED, SPENT, STARTED, WAITING
from node_agent.system import config, failures
from node_agent.system.context import Context, NoPeer
from node_agent.system.store import cluster, durable

# Long enough for a new listing, which tells if what we wait for has died without a record.
_GATE_SECONDS = listing.SECONDS_BETWEEN_LOOKS + 15
_GATE_POLL_SECONDS = 2


# Records, as events, the present state of a job and of some batches.
Recorder = Callable[[Job | None, list[str]], None]


def run(batch_id: str, name: str, record: Recorder) -> int:
    """Run our point of the Slurm job `name`, if it is still wanted. Return the job's exit code."""
    here = attending.this_allocation(name, handing_over.output_directory(batch_id))
    attendant = attending.Attendant()
    batch = _once_submitted(batch_id)
    slurm_job = batch and batch.slurm_job_named(name)
    if not (batch and slurm_job):
        return 0
    task = _Task(batch_id, slurm_job.first_point + (here.task or 0), here)
    task.end_earlier_run()
    job, exit_code = None, 0
    if task.may_start():
        run_point = _run_worker if batch.kind == "worker" else _run_command
        job = run_point(task, attendant, record)
    if job:
        task.conclude(job)
        result = job.try_read(records.EXIT, records.ExitRecord)
        exit_code = 1 if result is None or result.exit_code is None else result.exit_code
    record(job, task.tell_slurm())
    state_dir = cluster.required_state_dir()
    with suppress(OrcaError, OSError), cluster.locked(f"{state_dir}/archive.lock", 0):
        retention.archive_old_jobs(state_dir)
    return exit_code


def _run_command(task: "_Task", attendant: attending.Attendant, record: Recorder) -> Job | None:
    if job := task.start():
        attendant.grace_at_time_limit = task.grace_at_time_limit
        attendant.attend(job, lambda: record(job, [task.batch_id]))
    return job


def _run_worker(task: "_Task", attendant: attending.Attendant, record: Recorder) -> Job | None:
    from node_agent.jobs.runners.slurm.in_allocation import AllocationRunner
    from node_agent.queue import spawn_starts
    from node_agent.queue.slurm import worker_task

    with closing(AllocationRunner(task.here, task.claiming)) as runner:
        try:
            spawn_starts.start(Entry(store.require(task.batch_id), task.point), runner)
        except _NotWantedError:
            return None
        except (OrcaError, OSError) as raised:
            # A job that is left may have started after all.
            if not (runner.job and runner.job.has(records.JOB)):
                task.record_refusal(failures.explain(raised), was_claimed=runner.job is not None)
                return None
        if job := runner.job:  # Otherwise our twin has started it.
            supervisor = worker_task.follow(job, lambda: record(job, task.tell_slurm()))
            attendant.limit_time(runner.own_time_limit)
            attendant.attend(job, supervisor=supervisor)
            worker_task.await_checks(job, lambda: attendant.must_leave)
    return job


class _NotWantedError(Exception):
    """The point was stopped, or our twin has claimed it."""


def _once_submitted(batch_id: str) -> Batch | None:
    """Wait for the submitter, who takes the batch back if Slurm refuses another part of it."""
    while store.read(batch_id):
        try:
            with handing_over.slurm_lock(batch_id):
                return store.read(batch_id)
        except OrcaError as error:
            if not LOCK_BUSY.matches(error):
                raise
    return None


class _Task:
    def __init__(self, batch_id: str, point: int, here: records.AllocationRecord) -> None:
        self.batch_id = batch_id
        self.point = point
        self.here = here
        self.grace_at_time_limit = DEFAULT_GRACE_SECONDS

    def end_earlier_run(self) -> None:
        """After a requeue, record the end of our last run, if it was cut off before it could."""
        batch = store.require(self.batch_id)
        job = Entry(batch, self.point).job() if self.point in batch.running else None
        earlier = job and judging.allocation_of(job)
        is_ours = earlier and earlier.shown_id == self.here.shown_id
        if job and earlier and is_ours and earlier.restarts < self.here.restarts:
            judging.record_lost_end(job, "node_failure")
            endings.record_ended_jobs(batch, [self.point])

    def may_start(self) -> bool:
        """Check our own records. If Slurm has started us too early, give the point back."""
        deadline = time.monotonic() + _GATE_SECONDS
        while self._is_wanted(batch := store.require(self.batch_id)):
            if (gate := gates.gate_of(batch)) == OPEN:
                return True
            if gate == HELD or time.monotonic() > deadline:
                with store.changing(batch.id) as current:
                    if self._is_wanted(current):
                        self._mark(current, SPENT)
                # What we wait for may have ended in an outage, unable to submit its own retry.
                advancing.keep_up(is_in_job=True)
                return False
            advancing.keep_up(is_in_job=True)
            time.sleep(_GATE_POLL_SECONDS)
        return False

    def start(self) -> Job | None:
        """Claim the point, and make its job ready for a supervisor. Return None if we cannot."""
        job = Job(f"{registry.jobs_dir(cluster.state_dir())}/{self._new_job_id()}")
        with store.changing(self.batch_id) as batch:
            if not self._is_wanted(batch):  # It was stopped, or our twin has claimed it.
                return None
            is_requeued = self._mark(batch, STARTED) == REQUEUED
            batch.begin(self.point, time.time())
            try:
                request, admitted = self._reserve(job, Entry(batch, self.point), is_requeued)
            except (OrcaError, OSError) as error:
                batch.end(self.point, _failed_start(failures.explain(error).message))
                _discard(job)
                return None
            batch.running[self.point].job_id = job.id
        try:
            ports.assign(job, admitted.env)
            commands.prepare(job, request)
            launch.write_spec(job, admitted, batch.settings)
        except (OrcaError, OSError) as error:
            self._undo_start(job, failures.explain(error).message)
            return None
        return job

    @contextmanager
    def claiming(self, job: Job) -> Iterator[None]:
        """Claim the point for a job that the block records. If it raises, nothing is claimed."""
        with store.changing(self.batch_id) as batch:
            if not self._is_wanted(batch):
                raise _NotWantedError
            yield
            self._mark(batch, STARTED)
            batch.begin(self.point, time.time())
            batch.running[self.point].job_id = job.id

    def record_refusal(self, error: OrcaError, *, was_claimed: bool) -> None:
        """Fail a worker that did not start. One that only lacked room is submitted again."""
        with store.changing(self.batch_id) as batch:
            if not was_claimed and self._is_wanted(batch):
                if error.exit_code in (Exit.FULL, Exit.PM_FULL):
                    self._mark(batch, SPENT)
                    return
                self._mark(batch, STARTED)
                batch.begin(self.point, time.time())
            elif not (was_claimed and self.point in batch.running):
                return
            batch.end(self.point, _failed_start(error.message))

    def conclude(self, job: Job) -> None:
        """Record the end of the job, and then of the attempt."""
        start = job.try_read(records.START, records.StartRecord)
        was_stopped = job.has(records.STOP_REQUEST)
        was_interrupted = was_stopped or allocation.cause_of_end(job, was_stopped=False)
        # A supervisor that has registered may have started the command, even if it never said so.
        may_have_run = start.main is not None if start else job.has(records.SUPERVISOR)
        batch = store.require(self.batch_id)
        # A worker's launch undoes what it can itself. What it has left is for `cleanup`.
        if not (was_interrupted or may_have_run or job.has(records.EXIT) or batch.kind == "worker"):
            self._undo_start(job, (start and start.error) or "its supervisor ended at once")
            return
        judging.record_lost_end(job, None)
        endings.record_ended_jobs(batch, batch.running.keys() & {self.point})

    def tell_slurm(self) -> list[str]:
        """Submit any retry, and hold or release our dependants before Slurm sees us end.

        Return the ids of the batches that this concerns.
        """
        batch = store.require(self.batch_id)
        ours = {batch.session, batch.name_of(self.point)}
        others = store.readable(store.open_ids_of_cluster())
        dependants = [
            one.id
            for one in others
            if not ours.isdisjoint(one.after + one.after_any)
            or (one.kind == batch.kind == "worker" and one.id != batch.id)  # For our lease.
        ]
        advancing.tell_slurm([batch.id, *dependants], is_in_job=True)
        return [batch.id, *dependants]

    def _new_job_id(self) -> str:
        return registry.new_id(store.require(self.batch_id).name_of(self.point))

    def _is_wanted(self, batch: Batch) -> bool:
        ours = batch.slurm_job_named(self.here.name)
        is_waiting = ours is not None and ours.state_of(self.point) in WAITING
        return is_waiting and batch.states[self.point] == batches.QUEUED

    def _mark(self, batch: Batch, state: str) -> str:
        """Set the state of our task, and return the one that it had."""
        ours = batch.slurm_job_named(self.here.name)
        assert ours is not None
        before, ours.id = ours.state_of(self.point), ours.id or self.here.slurm_id
        ours.mark([self.point], state)
        return before

    def _reserve(
        self, job: Job, entry: Entry, is_requeued: bool
    ) -> tuple[Launch, launch.AdmittedJob]:
        request = launches.of_entry(entry)
        admitted = commands.describe_job(job, request, Context(entry.batch.settings, NoPeer()))
        hidden = {"CUDA_VISIBLE_DEVICES": ""} if request.options.gpus == 0 else {}
        admitted.env = attending.variables() | hidden | request.options.env
        admitted.gpus = attending.gpus()
        grace = config.node_config(entry.batch.settings).slurm.grace_seconds
        admitted.time_limit_seconds = resources.own_time_limit(admitted.time_limit_seconds, grace)
        self.grace_at_time_limit = grace
        if is_requeued and (interrupted := next(entries.attempts_of(entry), None)):
            admitted.log_path, admitted.append_log = interrupted.record.log_path, True
        durable.write_json(job.path(records.ALLOCATION), self.here)
        launch.reserve(job, admitted, entry.operation_id, commands.fingerprint(request), None)
        return request, admitted

    def _undo_start(self, job: Job, reason: str) -> None:
        with store.changing(self.batch_id) as batch:
            if self.point in batch.running:
                batch.end(self.point, _failed_start(reason))
        _discard(job)


def _failed_start(reason: str) -> Ending:
    return Ending("failed", time.time(), f"it could not start: {reason}")


def _discard(job: Job) -> None:
    with suppress(OSError):
        durable.remove_file(job.path(records.JOB))
        durable.remove_tree(job.directory)
