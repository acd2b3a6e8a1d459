"""Passing a stop on to the steps that a job has started with srun.

srun answers TERM by killing its tasks at once, and those on other nodes are out of our reach. So
Slurm signals the tasks, and srun is left to end with them.
"""

import signal
import time
from contextlib import suppress

from node_agent.jobs import records, signalling
from node_agent.jobs.registry import Job
from node_agent.jobs.runners.slurm import judging, site
from node_agent.protocol.errors import OrcaError
from node_agent.system.process import processes
from node_agent.system.process.ownership import Snapshot
from node_agent.system.process.processes import Process
from node_agent.system.process.signal_order import SignalOrder
from node_agent.system.store import durable


def begin_stop(job: Job, grace: float, signal_number: int) -> None:
    """If the job has steps, signal them, and record that for the stop that follows."""
    earlier = job.try_read(records.SIGNALS, records.SignalsRecord)
    was_sent = earlier is not None and earlier.order.number == signal_number
    if was_sent or signal_number == signal.SIGKILL or not grace:
        return
    snapshot = Snapshot()
    owned = signalling.processes_to_end(job).look(snapshot).owned
    sruns = [process for process in owned if process.name == "srun"]
    if not sruns or not signalling.record_stop(job, grace):
        return
    tasks = [process for process in owned if "SLURM_STEP_ID" in snapshot.environment(process)]
    wrappers = _ancestors(sruns, owned, snapshot).difference(sruns, tasks)
    # If Slurm cannot be told, the ordinary stop still reaches the tasks on this node.
    with suppress(OrcaError, OSError):
        name = signal.Signals(signal_number).name.removeprefix("SIG")
        site.read().slurm.ask("scancel", [f"--signal={name}", judging.allocation_of(job).shown_id])
        for wrapper in wrappers:  # Or it would go on to its next step.
            processes.send(wrapper.pin, signal.SIGTERM)
        programs = [*tasks, *sruns]
        order = SignalOrder(
            signal_number,
            has_begun=True,
            programs=[process.pin for process in programs],
            helpers=[one.pin for one in owned if one not in programs and one not in wrappers],
        )
        progress = records.SignalsRecord(order, time.time() + grace)
        durable.write_json(job.path(records.SIGNALS), progress, sync=False)


def _ancestors(of: list[Process], owned: list[Process], snapshot: Snapshot) -> set[Process]:
    found = set()
    for process in of:
        while (parent := snapshot.parent(process)) and parent in owned:
            found.add(process := parent)
    return found
