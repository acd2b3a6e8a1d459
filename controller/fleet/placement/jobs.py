"""Places a job: chooses its node, and waits for free GPUs."""

import math
import os
from collections.abc import Sequence
from typing import Any

from controller.client.jobs import JobClient
from controller.fleet.placement import AUTO, Placed
from controller.fleet.placement.placer import Choice, Placer, enabled_nodes, name_lock
from controller.link.connection import Notify
from controller.link.fan import Connect
from controller.link.queueing import queued
from controller.state import last_seen, operation_ids
from controller.state.operation_ids import Topic
from node_agent.protocol.errors import TOO_LARGE, USAGE, Exit, OrcaError
from node_agent.protocol.jobs import (
    GPUS_BUSY,
    GPUS_UNAVAILABLE,
    SESSION_IN_USE,
    Launched,
    check_session,
)
from node_agent.protocol.options import from_arguments
from node_agent.protocol.placement import NO_CANDIDATE
from node_agent.protocol.queue import QueueOptions
from node_agent.protocol.status import Machine
from node_agent.system.store import durable, paths

_SAME_ANYWHERE = (USAGE.name, TOO_LARGE.name, SESSION_IN_USE.name)
_UNDER_WAY = ("queued", "running")


class _PlacementOf01(durable.Record):
    """The node of an unanswered launch, as release 0.1 stored it. Now the saved id names it."""

    node: str


def launch(
    node: str,
    session: str,
    command: str | Sequence[str],
    *,
    among: Sequence[str] | None = None,
    queue_seconds: float = 0,
    connect: Connect[JobClient],
    notify: Notify | None = None,
    **options: Any,
) -> Placed[Launched]:
    """Launch on `node`, which may be `auto`. `options` are those of `Node.launch`."""
    check_session(session, new=True)
    with Placer(connect, notify, among) as placer:
        launcher = _Launcher(placer, session, {"command": command, **options})
        if node == AUTO:
            return queued(launcher.anywhere, queue_seconds, placer.say)
        return Placed(queued(lambda: launcher.on(node), queue_seconds, placer.say))


class _Launcher:
    def __init__(self, placer: Placer[JobClient], session: str, options: dict[str, Any]) -> None:
        self._placer = placer
        self._session = session
        self._options = options
        self._gpus: int = options.get("gpus") or 0
        queueing = from_arguments(QueueOptions, options)
        self._is_queued = queueing.is_queued()
        self._comes_after = [*queueing.after, *queueing.after_any]
        self._file_of_0_1 = f"{paths.pm_state_dir()}/placements/{session}.json"

    def on(self, node: str) -> Launched:
        return self._placer.client(node).launch(self._session, **self._options)

    def anywhere(self) -> Placed[Launched]:
        with name_lock(self._session):
            earlier = self._node_of_unanswered_try()
            return self._repeat(earlier) if earlier else self._choose()

    def _node_of_unanswered_try(self) -> str | None:
        old = durable.read_record(self._file_of_0_1, _PlacementOf01)
        if old and not operation_ids.has_expired(os.stat(self._file_of_0_1).st_mtime):
            return old.node
        return operation_ids.unanswered_node(Topic("launch", self._session))

    def _choose(self) -> Placed[Launched]:
        nodes = enabled_nodes(self._placer.among)
        answers = self._placer.ask_all(nodes, lambda node: node.status(self._session, job_limit=1))
        for name in nodes:
            jobs = answers[name].jobs if name in answers else last_seen.read(name).jobs
            if any(job.session == self._session and job.state in _UNDER_WAY for job in jobs):
                return Placed(self.on(name), f"{name} has it already")
        machines = [answer.machine for answer in answers.values() if self._fits(answer.machine)]
        if self._comes_after and len(machines) > 1:
            machines = self._with_dependency(machines)
        machines.sort(key=self._sort_key)
        choices = [Choice(machine.node, self._describe(machine)) for machine in machines]
        return self._placer.start_on_first(
            choices, lambda choice: self.on(choice.node), _SAME_ANYWHERE
        )

    def _with_dependency(self, machines: list[Machine]) -> list[Machine]:
        """Keep the nodes that have what the job comes after. If none has, the first will say so."""
        answers = self._placer.ask_all(
            [machine.node for machine in machines],
            lambda node: node.status(self._comes_after[0], job_limit=1, include_gpus=False),
        )
        return [m for m in machines if m.node in answers and answers[m.node].jobs] or machines

    def _repeat(self, node: str) -> Placed[Launched]:
        try:
            with operation_ids.repeating(node, unanswered=True, effect=f"started {self._session}"):
                launched = self.on(node)
        except OrcaError as error:
            # The node looks for the earlier try before these gates, so that try started nothing.
            if error.exit_code == Exit.FULL or GPUS_UNAVAILABLE.matches(error):
                operation_ids.retire(node, self._session)
                durable.remove_file(self._file_of_0_1)
            raise
        durable.remove_file(self._file_of_0_1)
        return Placed(launched, f"an earlier try went to {node}")

    def _fits(self, machine: Machine) -> bool:
        if machine.runner == "slurm":  # Only sbatch knows what the cluster has.
            return True
        if any(self._options.get(name) for name in ("sbatch", "cpus", "memory")):
            hint = "Leave out --cpus, --memory and --sbatch, or add a cluster."
            why = NO_CANDIDATE(f"{machine.node} does not use Slurm", hint)
            self._placer.pass_over(machine.node, why)
            return False
        if _free_gpus(machine) >= self._gpus:
            return True
        gpus, name = machine.gpus or [], machine.node
        usable = sum(not gpu.problem for gpu in gpus)
        if usable >= self._gpus and self._is_queued:
            return True
        if usable >= self._gpus:
            holders = "; ".join(f"GPU {gpu.index}: {gpu.held_by()}" for gpu in gpus if not gpu.free)
            why = GPUS_BUSY(
                f"{name} has {_free_gpus(machine)} of {len(gpus)} GPUs free ({holders})",
                "Wait with --queue SECONDS.",
            )
        else:
            which = " that can be used" if usable < len(gpus) else ""
            problem = machine.gpus_error or f"{name} has {usable or 'no'} GPUs{which}"
            why = GPUS_UNAVAILABLE(problem, "Ask for fewer, or provision a node that has them.")
        self._placer.pass_over(name, why)
        return False

    def _sort_key(self, machine: Machine) -> tuple[float, ...]:
        if machine.runner == "slurm":
            # Last, because its wait is unknown and its hours are often counted.
            return math.inf, machine.queued
        load = round(machine.load[0] / machine.cores, 1)
        backlog = machine.queued if self._is_queued else 0
        if self._gpus:
            return backlog / len(machine.gpus or [None]), -_free_gpus(machine), load
        return backlog / machine.cores, load, _free_gpus(machine)

    def _describe(self, machine: Machine) -> str:
        if machine.runner == "slurm":
            return "a cluster, where Slurm decides when it starts"
        gpus = f"{_free_gpus(machine)} of {len(machine.gpus or [])} GPUs free, " * bool(self._gpus)
        backlog = f"{machine.queued:,} in its queue, " * self._is_queued
        return f"{backlog}{gpus}load {machine.load[0]:.1f} on {machine.cores} cores"


def _free_gpus(machine: Machine) -> int:
    return sum(gpu.free for gpu in machine.gpus or [])
