"""What the supervisor knows of a job's end that the job's exit code does not say."""

import signal
from contextlib import suppress

from node_agent.jobs import records
from node_agent.jobs.registry import Job
from node_agent.jobs.supervisor import pipelines
from node_agent.protocol.errors import OrcaError
from node_agent.protocol.run import Command
from node_agent.system.process.processes import Pin
from node_agent.system.store import durable

KILLED = 128 + signal.SIGKILL
TERMINATED = 128 + signal.SIGTERM


def of_stop(job: Job, main: Pin, exit_codes: dict[int, int]) -> records.DetailRecord:
    """Find the program's own exit code among those that were collected during a stop."""
    signals = job.try_read(records.SIGNALS, records.SignalsRecord)
    main_code = exit_codes.get(main.pid)
    if signals is None or not signals.order.programs:
        return records.DetailRecord(program_exit_code=main_code)
    codes = [exit_codes[pin.pid] for pin in signals.order.programs if pin.pid in exit_codes]
    if codes:
        return records.DetailRecord(program_exit_code=next(filter(None, codes), 0))
    # Another process collected it. A wrapper passes the code on, unless we ended the wrapper too.
    is_our_doing = main_code in (128 + signals.order.number, TERMINATED, KILLED)
    return records.DetailRecord(program_exit_code=None if is_our_doing else main_code)


def of_exit(
    job: Job, command: Command | None, exit_code: int, after_memory_kill: bool
) -> records.DetailRecord:
    """Explain the end of a job that nobody stopped."""
    stage = pipelines.failed_stage(command, job.path(records.PIPELINES))
    codes = {exit_code, stage.exit_code if stage else 0}
    out_of_memory = after_memory_kill and not codes.isdisjoint((KILLED, TERMINATED))
    return records.DetailRecord(failed_stage=stage, out_of_memory=out_of_memory)


def write(job: Job, detail: records.DetailRecord) -> None:
    if detail != records.DetailRecord() and not job.has(records.EXIT):
        with suppress(OSError, OrcaError):
            durable.write_json(job.path(records.DETAIL), detail)
