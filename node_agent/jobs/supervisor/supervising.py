"""The supervisor: one process for each job, which starts it, follows it and records its end.

The job has a process session of its own, so it survives the death of tmux or of the supervisor.
"""

import os
import signal
import threading
import time
from collections.abc import Callable
from contextlib import ExitStack, suppress
from typing import TypeVar

from node_agent.jobs import ending, job_processes, records, signalling
from node_agent.jobs.log.follower import Follower
from node_agent.jobs.registry import Job
from node_agent.jobs.supervisor import exit_detail, starting
from node_agent.jobs.supervisor.children import Children
from node_agent.jobs.supervisor.pane import PaneRelay
from node_agent.jobs.supervisor.tracker import Tracker
from node_agent.jobs.supervisor.watcher import Watcher
from node_agent.protocol.errors import STATE_UNREADABLE, OrcaError
from node_agent.protocol.jobs import DEFAULT_GRACE_SECONDS
from node_agent.protocol.run import Command
from node_agent.system import failures
from node_agent.system.process import processes
from node_agent.system.process.memory_kills import MemoryKills
from node_agent.system.store import durable, locks

_BUSY_SECONDS = 0.1
_IDLE_SECONDS = 1.0
_QUIET_AFTER_STOP_SECONDS = 0.02
_SIGNALS = (signal.SIGCHLD, signal.SIGHUP, signal.SIGINT, signal.SIGQUIT, signal.SIGWINCH)

_Result = TypeVar("_Result")


def supervise(spec_path: str, watcher_for: Callable[[Job], Watcher]) -> None:
    job = Job(os.path.dirname(spec_path))
    if not job.has(records.SPEC):
        return
    tmux_socket = os.environ.get("TMUX", "").rsplit(",", 2)[0]
    term = os.environ.get("TERM", "screen")
    supervisor = _Supervisor(job)
    if not _register(job, records.SupervisorRecord(supervisor.pin, tmux_socket or None)):
        return
    try:
        spec = job.read(records.SPEC, records.Spec)
        if spec is None:
            raise STATE_UNREADABLE(f"{spec_path} is missing")
        os.environ.clear()
        os.environ.update(spec.seed)
        durable.remove_file(spec_path)
        watcher = watcher_for(job) if job.record.kind == "worker" else None
        started = starting.start(job, spec, watcher, term)
    except Exception as error:
        if not _report_start(job, records.StartRecord(None, failures.explain(error).message)):
            # Removing our record needs no disk space, and also says that nothing was started.
            with suppress(OSError):
                durable.remove_file(job.path(records.SUPERVISOR))
        return
    # On a cluster, our parent keeps the time, since it can also reach srun's tasks.
    time_limit = None if job.is_on_cluster else spec.time_limit_seconds
    supervisor.run(started, watcher, spec.command, time_limit)


def _register(job: Job, record: records.SupervisorRecord) -> bool:
    """Create supervisor.json. Return whether that gave us the right to start the job."""
    try:
        durable.write_json(job.path(records.SUPERVISOR), record, exclusive=True)
    except OSError:
        return False
    # The launch may already have been undone, and our write may have recreated the directory.
    return job.has(records.JOB)


def _report_start(job: Job, record: records.StartRecord) -> bool:
    with suppress(OSError):
        durable.write_json(job.path(records.START), record, sync=False)
        return True
    return False


def _retrying(step: Callable[[], _Result], pause: Callable[[float], object]) -> _Result:
    """Repeat `step` until it raises nothing, since the job's exit code would die with us."""
    while True:
        try:
            return step()
        except Exception as error:
            failures.explain(error)  # Leaves a report, if the error was not foreseen.
            with suppress(Exception):
                pause(_IDLE_SECONDS)
            time.sleep(_BUSY_SECONDS)


class _Supervisor:
    def __init__(self, job: Job) -> None:
        self.pin = processes.pin_of(os.getpid())
        self._job = job
        self._held = ExitStack()
        self._children = Children()
        self._memory_kills = MemoryKills()
        self._exit_code: int | None = None
        # Set if a TERM for us came after the job had failed, and so was not a stop.
        self._failure_code: int | None = None
        self._was_ended_for_memory = False
        self._was_out_of_time = False
        self._stopping = False
        self._must_sweep = False
        self._may_hand_over = False
        self._reaped_at = 0.0
        self._follow_at = 0.0
        self._follow_interval = _BUSY_SECONDS
        # While the watcher runs programs, their exit codes are not ours to collect.
        self._watching = threading.Lock()
        self._signals, wake = os.pipe()
        for fd in (self._signals, wake):
            os.set_blocking(fd, False)
        signal.set_wakeup_fd(wake, warn_on_full_buffer=False)
        # Handled, not ignored, so that the job does not inherit it.
        for number in (*_SIGNALS, signalling.NOTICE):
            signal.signal(number, lambda *_: None)
        signal.signal(signal.SIGTERM, lambda *_: None if job.is_on_cluster else self._hand_over())

    def run(
        self,
        started: starting.Started,
        watcher: Watcher | None,
        command: Command | None,
        time_limit: float | None,
    ) -> None:
        self._deadline = time.monotonic() + (time_limit or float("inf"))
        self._started = started
        self._main = _retrying(lambda: processes.pin_of(started.child.pid), time.sleep)
        self._may_hand_over = True
        self._start_is_recorded = _report_start(self._job, records.StartRecord(self._main))
        if not self._start_is_recorded:
            with suppress(OSError, OrcaError):
                self._held.enter_context(locks.locked(self._job.path(records.SUPERVISOR), 5))
        self._pane = PaneRelay(
            started.log_fd, started.terminal_fd, watcher.hidden() if watcher else ()
        )
        self._follower = Follower(self._job.record.log_path, started.log_offset)
        if watcher:
            threading.Thread(target=self._watch, args=(watcher,), daemon=True).start()
        tracker = Tracker(self._job, self._main, self.pin)
        result = _retrying(lambda: self._await_end(tracker), self._pause)
        self._may_hand_over = False
        self._pane.drain()
        if result.exit_code is None or result.state == "stopped":
            detail = exit_detail.of_stop(self._job, self._main, self._children.exit_codes)
            detail.stopped_after_seconds = time_limit if self._was_out_of_time else None
        else:
            after_kill = self._memory_kills.happened_just_now()
            detail = exit_detail.of_exit(self._job, command, result.exit_code, after_kill)
            detail.out_of_memory |= self._was_ended_for_memory
        if self._job.is_on_cluster:
            from node_agent.jobs import allocation

            result, detail = allocation.amended(self._job, result, detail)
        exit_detail.write(self._job, detail)
        self._record(result)

    def _await_end(self, tracker: Tracker) -> records.ExitRecord:
        began = scan_at = time.monotonic()
        while not self._must_sweep:
            now = time.monotonic()
            if self._exit_code is not None:
                if result := self._result(self._exit_code):
                    return result
                scan_at = min(scan_at, now + 0.05)
            elif now >= self._deadline and not self._is_being_stopped():
                self._was_out_of_time = self._must_sweep = True
                break
            if now >= scan_at:
                if not self._start_is_recorded:
                    start = records.StartRecord(self._main)
                    self._start_is_recorded = _report_start(self._job, start)
                with suppress(OSError):
                    tracker.scan()
                self._memory_kills.poll()
                self._reap()
                self._adopt_abandoned_stop()
                # Most processes appear at the start, and a long job should cost next to nothing.
                scan_at = now + min(0.05 + (now - began) / 4, 2 * _IDLE_SECONDS)
            self._pause(min(scan_at - now, 0.02 if self._exit_code is not None else _IDLE_SECONDS))
        return self._sweep()

    def _sweep(self) -> records.ExitRecord:
        if self._failure_code is not None:
            signalling.end_leftovers(self._job, DEFAULT_GRACE_SECONDS, self._pause)
            return ending.exited(self._failure_code, self._remaining())
        request = self._job.try_read(records.STOP, records.StopRecord)
        grace = request.grace_seconds if request else DEFAULT_GRACE_SECONDS
        swept = signalling.end_processes(self._job, grace, pause=self._pause)
        self._children.await_reports()
        return ending.stopped(self._remaining() if swept.survivors else [])

    def _result(self, exit_code: int) -> records.ExitRecord | None:
        """Return the exit record, or None while a stop waits for the job's other processes."""
        if not self._is_being_stopped():
            return ending.exited(exit_code, self._remaining())
        if not self._is_quiet() or self._remaining():
            return None
        # One that exited during that look may have left a fork that the look missed.
        self._reap()
        return ending.stopped([]) if self._is_quiet() else None

    def _is_quiet(self) -> bool:
        return time.monotonic() - self._reaped_at > _QUIET_AFTER_STOP_SECONDS

    def _is_being_stopped(self) -> bool:
        return self._stopping or self._job.has(records.STOP)

    def _remaining(self) -> list[processes.Pin]:
        with self._watching:
            return [process.pin for process in job_processes.of(self._job).look().owned]

    def _pause(self, seconds: float) -> None:
        """Sleep for at most `seconds`, keeping the pane and the ring up to date."""
        now = time.monotonic()
        if self._pane.relay(max(min(seconds, self._follow_at - now), 0), self._signals):
            self._follow_at = min(self._follow_at, now + _BUSY_SECONDS)
        with suppress(BlockingIOError):
            for number in set(os.read(self._signals, 4096)):
                self._on_signal(number)
        if time.monotonic() >= self._follow_at:
            self._follow()

    def _follow(self) -> None:
        output = self._follower.poll()
        if self._started.terminal_fd is None:
            self._pane.show(output)
        slower = min(self._follow_interval * 1.5, _IDLE_SECONDS)
        self._follow_interval = _BUSY_SECONDS if output else slower
        self._follow_at = 0 if self._follower.behind else time.monotonic() + self._follow_interval

    def _on_signal(self, number: int) -> None:
        if number == signal.SIGCHLD:
            self._reap()
        elif number == signal.SIGTERM and self._job.is_on_cluster:
            # Slurm has sent it to the job too, and a second one could break off a checkpoint.
            self._stopping = True
            signalling.record_stop(self._job, DEFAULT_GRACE_SECONDS)
        elif number == signal.SIGTERM:  # It came before there was a job to stop.
            self._hand_over()
        elif number == signalling.NOTICE:
            self._stopping = True
        elif number == signal.SIGHUP:
            with suppress(OSError):
                hangup = records.HangupRecord(time.time())
                durable.write_json(self._job.path(records.HANGUP), hangup, sync=False)
        elif number == signal.SIGWINCH:
            if self._started.terminal_fd is not None:
                starting.copy_window_size(self._started.terminal_fd)
        elif processes.is_alive(self._main):  # Someone attached, and typed Ctrl-C or Ctrl-\.
            processes.send_to_group(self._main.pid, number)

    def _reap(self) -> None:
        unwatched = self._watching.acquire(blocking=False)
        ended = self._children.reap(-1 if unwatched else self._main.pid)
        if unwatched:
            self._watching.release()
        if ended:
            self._reaped_at = time.monotonic()
            if not self._is_being_stopped():
                self._children.exit_codes.clear()
        if self._exit_code is None:
            self._exit_code = ended.get(self._main.pid)

    def _adopt_abandoned_stop(self) -> None:
        request = self._job.try_read(records.STOP, records.StopRecord)
        if request and not processes.is_alive(request.by):
            self._hand_over()

    def _hand_over(self) -> None:
        """Leave the stop to a copy of ourselves, outside the pane's process group.

        remote-fleet follows its TERM with SIGKILL for that group, so this cannot wait for the loop.
        """
        if not self._may_hand_over:
            return
        self._may_hand_over = False
        self._must_sweep = True
        with suppress(OSError):
            self._judge_term()
        with suppress(OSError):  # With no room for another process, we sweep from here.
            self._children.continue_in_a_copy()
            self._watching = threading.Lock()

    def _judge_term(self) -> None:
        """Tell remote-fleet's TERM, which is a stop, from systemd's after an out-of-memory kill."""
        if self._is_being_stopped():
            return
        self._reap()
        self._was_ended_for_memory = self._memory_kills.happened_just_now()
        if self._exit_code not in (None, exit_detail.TERMINATED):
            self._failure_code = self._exit_code
        elif self._was_ended_for_memory:
            self._failure_code = exit_detail.KILLED

    def _watch(self, watcher: Watcher) -> None:
        while self._exit_code is None and not (self._stopping or self._must_sweep):
            with self._watching:
                try:
                    watcher.tick()
                except Exception as error:
                    failures.explain(error)  # Leaves a report; the worker goes on.
            time.sleep(_IDLE_SECONDS)

    def _record(self, result: records.ExitRecord) -> None:
        """Write the exit record. Retry on a full disk, because only we know the exit code."""
        while os.path.isdir(self._job.directory):
            try:
                ending.finish(self._job, result, self._follower.close)
                return
            except (OSError, OrcaError):
                time.sleep(_IDLE_SECONDS)
