"""Jobs: launch, retry, status and stop."""

import os
from collections.abc import Mapping, Sequence
from functools import cache
from typing import TYPE_CHECKING, Literal

from msgspec import structs

from controller.client.base import Client
from controller.workers import script_workers, settling
from node_agent.protocol.each import misspelt_keys
from node_agent.protocol.jobs import (
    DEFAULT_GRACE_SECONDS,
    Launch,
    Launched,
    LaunchOptions,
    Stop,
    Stopped,
    check_launch,
    signal_name,
)
from node_agent.protocol.options import from_arguments
from node_agent.protocol.retry import Retried, Retry
from node_agent.protocol.run import checked_command
from node_agent.protocol.sessions import (
    Patterns,
    Sessions,
    StopMany,
    StoppedMany,
    as_list,
    check_sessions,
    only_name,
)
from node_agent.protocol.status import MAX_JOBS, NodeStatus, Status
from node_agent.protocol.workers import WorkerStatus

if TYPE_CHECKING:
    from node_agent.protocol.metrics import Scores


class JobClient(Client):
    def launch(
        self,
        session: str,
        command: str | Sequence[str],
        *,
        workdir: str = "~",
        code: str | os.PathLike[str] | None = None,
        log_path: str | None = None,
        append_log: bool = False,
        gpus: int | None = None,
        tty: bool = False,
        cpus: int | None = None,
        memory: str | None = None,
        sbatch: str | Sequence[str] = (),
        env: Mapping[str, str] | None = None,
        enqueue: bool = False,
        after: str | Sequence[str] = (),
        after_any: str | Sequence[str] = (),
        each: Mapping[str, Sequence[str | float]] | None = None,
        retries: int | None = None,
        priority: int | None = None,
        time_limit: str | None = None,
        watch_seconds: float = 0,
        queue_seconds: float = 0,
    ) -> Launched:
        """Start a job that outlives the connection. A string is a bash line, a list an argv.

        Repeating it after a lost reply returns the first job. If the job ends within
        `watch_seconds`, the reply has its last lines. If too few GPUs are free, it retries for up
        to `queue_seconds`. `gpus=0` hides every GPU.

        With `enqueue`, `after`, `after_any`, `each`, `retries` or `priority`, the node's queue
        starts it, and the reply's job may be `queued`. `time_limit` is like "45m" or "2d".
        `each` queues one point for each combination of its values, which replace `{key}`.

        `code` is a directory on this machine. The job, or each point, runs in its own copy of it.

        On a node whose runner is Slurm, every launch is a batch job and is `queued` at first.
        Only there do `cpus`, `memory` (like "16G") and `sbatch` (more of its arguments) apply.
        """
        from controller.link.queueing import queued
        from controller.state import last_seen
        from controller.state.operation_ids import Topic, operation_id

        options = from_arguments(LaunchOptions, locals())
        if code is not None:
            from controller.files import snapshots

            options.code = snapshots.locate(code)
        request = Launch(
            operation_id="", session=session, command=checked_command(command), options=options
        )
        check_launch(request)
        for typed, key in misspelt_keys(request.command, options.each).items():
            self._notify(f"warning: {{{typed}}} names no key and stays as it is; is it {{{key}}}?")

        # The operation id goes by the directory, so an edit does not make a repeat a new command.
        @cache
        def options_for_node() -> LaunchOptions:
            if options.code is None:
                return options
            return structs.replace(options, code=snapshots.send(self._connection, options.code))

        def attempt() -> Launched:
            topic = Topic("launch", session)
            with operation_id(self.name, request, self._once_shown, topic) as identity:
                sent = structs.replace(
                    request,
                    operation_id=identity,
                    options=options_for_node(),
                    watch_seconds=watch_seconds,
                )
                return last_seen.noting_launch(self.name, lambda: self._call(sent))

        return queued(attempt, queue_seconds, self._notify)

    def retry(self, session: str, *, env: Mapping[str, str] | None = None) -> Retried:
        """Queue an ended job again, or a sweep's failed and stopped points.

        The node does not keep the values of a job's `env` once it has ended, so give them again.
        """
        from controller.state.operation_ids import Topic, operation_id

        request = Retry(operation_id="", session=session, env=dict(env or {}))
        topic = Topic("retry", session)
        with operation_id(self.name, request, self._once_shown, topic) as identity:
            return self._call(structs.replace(request, operation_id=identity))

    def status(
        self,
        session: Sessions | None = None,
        *,
        job_limit: int = MAX_JOBS,
        finished_limit: int = 20,
        log_tail_lines: int = 0,
        detail: Literal["compact", "full"] = "compact",
        include_gpus: bool = True,
        dismiss: bool = False,
        workdir: str = "~",
    ) -> NodeStatus:
        """Describe the machine and its jobs. `finished_limit` limits only those that need nothing.

        With `session`, a name or job id, it lists only those jobs, however old, and `dismiss` marks
        their failure as seen. `full` detail also asks git and gh about each worker. The disk that
        is reported is that of `workdir`. For a glob or a list, it has the latest job of each name.
        """
        words, name = as_list(session), only_name(session)
        check_sessions(words)
        request = Status(
            session=name,
            sessions=[] if name else words,
            job_limit=job_limit,
            finished_limit=finished_limit,
            log_tail_lines=log_tail_lines,
            detail=detail,
            include_gpus=include_gpus,
            dismiss=dismiss,
            workdir=workdir,
        )
        reply = self._call(request)
        settling.settle(self._connection)
        theirs = script_workers.look(self._connection, name)
        if request.sessions:
            theirs = [worker for worker in theirs if Patterns(words).cover(worker.session)]
        reply.jobs = [*theirs, *reply.jobs]
        if any(isinstance(job, WorkerStatus) and job.commits_ahead for job in reply.jobs):
            from controller.workers import merged_status

            merged_status.fill_in(reply.jobs)
        if detail == "full":
            from controller.workers import pull_requests

            for worker in theirs:
                worker.pr_state = "unknown"
            pull_requests.fill_in(reply.jobs)
        return reply

    def metric(self, sessions: Sessions, name: str, *, history: int = 0) -> "Scores":
        """Return the last number that each job, or point of a sweep, logged after `name`.

        With `history`, each score also has up to that many of its numbers, evenly spaced.
        """
        from node_agent.protocol.metrics import Metric, check_metric

        request = Metric(as_list(sessions), name, history)
        check_metric(request)
        return self._call(request)

    def stop(
        self, session: str, *, grace_seconds: float = DEFAULT_GRACE_SECONDS, signal: str = "TERM"
    ) -> Stopped:
        """Send `signal`, then SIGKILL after the grace period. Check the reply's `survivors`."""
        from controller.state import operation_ids

        name = signal_name(str(getattr(signal, "name", signal)))  # It may be `signal.SIGINT`.
        stopped = self._call(Stop(session, grace_seconds, name))
        # Whatever starts this session next is a new command, and not the repeat of a lost one.
        operation_ids.retire(self.name, stopped.session)
        settling.settle(self._connection)
        return stopped

    def _stop_many(self, sessions: list[str], grace_seconds: float, signal: str) -> StoppedMany:
        from controller.state import operation_ids

        reply = self._call(StopMany(sessions, grace_seconds, signal))
        for stopped in reply.stopped:
            operation_ids.retire(self.name, stopped.session)
        settling.settle(self._connection)
        return reply
