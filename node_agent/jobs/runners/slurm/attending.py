"""Running a job's supervisor inside an allocation, and standing in for `stop` on that host."""

import os
import signal
import subprocess
import threading
import time
from collections.abc import Callable
from contextlib import suppress

from node_agent.jobs import handshake, job_processes, records, signalling
from node_agent.jobs.registry import Job
from node_agent.jobs.runners import local_stop
from node_agent.jobs.runners.slurm import judging, resources, sbatch, steps
from node_agent.protocol.errors import OrcaError
from node_agent.protocol.jobs import DEFAULT_GRACE_SECONDS
from node_agent.system.process import login, processes
from node_agent.system.store import build, durable, host

_STARTING_SECONDS = 0.05
_POLL_SECONDS = 1.0
# If Slurm sent TERM to the whole job, the supervisor has recorded that by now.
_TERM_SECONDS = 2.0
# These come from sbatch or our script's shell. The job gets them from its own login.
_NOT_OF_THE_ALLOCATION = ("_", "PWD", "OLDPWD", "SHLVL", "LD_LIBRARY_PATH", "LC_CTYPE")


def this_allocation(name: str, directory: str) -> records.AllocationRecord:
    """Describe the run of a Slurm job that this process is part of."""
    env = os.environ
    slurm_id = env.get("SLURM_ARRAY_JOB_ID") or env["SLURM_JOB_ID"]
    task = int(env["SLURM_ARRAY_TASK_ID"]) if "SLURM_ARRAY_TASK_ID" in env else None
    output_path = sbatch.output_path(directory, slurm_id, task)
    return records.AllocationRecord(
        name=name,
        directory=directory,
        slurm_id=slurm_id,
        task=task,
        own_id=env["SLURM_JOB_ID"],
        restarts=int(env.get("SLURM_RESTART_COUNT", 0)),
        node=env.get("SLURMD_NODENAME") or os.uname().nodename,
        host=host.identity(),
        output_path=output_path,
        output_offset=os.path.getsize(output_path) if os.path.exists(output_path) else 0,
    )


def variables() -> dict[str, str]:
    """Return what Slurm and the site's prolog have set, such as CUDA_VISIBLE_DEVICES."""
    left_out = {*login.seed(), *_NOT_OF_THE_ALLOCATION}
    return {
        name: value
        for name, value in os.environ.items()
        if name not in left_out and name.isascii() and name.isidentifier()
    }


def gpus() -> list[str]:
    """List the GPUs that Slurm has given this job on this node."""
    devices = os.environ.get("CUDA_VISIBLE_DEVICES", "").split(",")
    return [device for device in devices if device not in ("", "NoDevFiles")]


class Attendant:
    """Create it before the job is claimed: from then on, Slurm's signals must not end us."""

    def __init__(self) -> None:
        self.grace_at_time_limit = DEFAULT_GRACE_SECONDS
        self._terminated_at: float | None = None
        self._deadline = float("inf")
        self._served: records.StopRequest | None = None
        self._stops: list[threading.Thread] = []
        signal.signal(signal.SIGTERM, self._on_signal)
        signal.signal(resources.TIME_WARNING, self._on_signal)
        for number in (signal.SIGUSR1, signal.SIGINT, signal.SIGHUP):
            signal.signal(number, lambda *_: None)

    @property
    def must_leave(self) -> bool:
        """Whether Slurm is ending the allocation, or its time is up."""
        return self._terminated_at is not None or time.monotonic() >= self._deadline

    def limit_time(self, seconds: float | None) -> None:
        """Stop the job this long from now, unless Slurm's warning comes first."""
        if seconds:
            self._deadline = min(self._deadline, time.monotonic() + seconds)

    def attend(
        self,
        job: Job,
        on_start: Callable[[], object] = lambda: None,
        supervisor: threading.Thread | None = None,
    ) -> None:
        """Run the supervisor on the job's spec.json, and return when nothing of the job is left.

        If the supervisor runs already, pass a thread that lives as long as it does.
        """
        spec = job.try_read(records.SPEC, records.Spec)
        supervisor = supervisor or _start_supervisor(job)
        while not handshake.start_is_reported(job) and supervisor.is_alive():
            supervisor.join(_STARTING_SECONDS)
        self.limit_time(spec.time_limit_seconds if spec else None)
        if main := job_processes.of(job).main:
            on_start()
        while supervisor.is_alive():
            self._serve_stops(job)
            supervisor.join(_POLL_SECONDS)
        # A job outlives its supervisor, but would not outlive us.
        while main and not job.has(records.EXIT) and processes.is_alive(main):
            self._serve_stops(job)
            time.sleep(_POLL_SECONDS)
        for stop in self._stops:
            stop.join()
        # Without cgroups, Slurm would leave them on a GPU that it gives to someone else.
        signalling.end_leftovers(job, DEFAULT_GRACE_SECONDS, time.sleep)

    def _on_signal(self, number: int, _frame: object) -> None:
        if number == resources.TIME_WARNING:
            self._deadline = 0
        else:
            self._terminated_at = self._terminated_at or time.monotonic()

    def _serve_stops(self, job: Job) -> None:
        request = None
        with suppress(OSError):
            if judging.has_now(job, records.STOP_REQUEST):
                request = job.try_read(records.STOP_REQUEST, records.StopRequest)
        request = request or self._served or self._own_request(job)
        if request and request != self._served:
            self._served = request
            self._stops.append(threading.Thread(target=_stop, args=(job, request)))
            self._stops[-1].start()

    def _own_request(self, job: Job) -> records.StopRequest | None:
        """Return the stop that the time limit or a TERM calls for, if nobody has begun one."""
        term, is_out_of_time = self._terminated_at, time.monotonic() >= self._deadline
        is_due = is_out_of_time or (term and time.monotonic() - term > _TERM_SECONDS)
        if not is_due or job.has(records.STOP):
            return None
        request = records.StopRequest(requested_at=time.time(), grace_seconds=DEFAULT_GRACE_SECONDS)
        if is_out_of_time:
            request.is_for_time_limit, request.grace_seconds = True, self.grace_at_time_limit
            with suppress(OSError):
                durable.write_json(job.path(records.STOP_REQUEST), request, exclusive=True)
        return request


def _start_supervisor(job: Job) -> threading.Thread:
    """Start the supervisor, and return a thread that lives as long as it does."""
    child = subprocess.Popen(
        [*build.entry_argv("supervise"), job.path(records.SPEC)],
        stdin=subprocess.DEVNULL,
        stdout=subprocess.DEVNULL,
        start_new_session=True,
    )
    waiter = threading.Thread(target=child.wait, daemon=True)
    waiter.start()
    return waiter


def _stop(job: Job, request: records.StopRequest) -> None:
    number = signal.Signals[f"SIG{request.signal}"]
    steps.begin_stop(job, request.grace_seconds, number)
    swept = local_stop.end_job(job, request.grace_seconds, number)
    report = records.StopReport(
        requested_at=request.requested_at,
        processes_ended=swept.ended,
        sigkilled_pgids=swept.sigkilled_pgids,
        survivors={process.pid: process.name for process in swept.survivors},
    )
    with suppress(OSError, OrcaError):
        durable.write_json(job.path(records.STOP_REPORT), report, sync=False, make_parents=False)
