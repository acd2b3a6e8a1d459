"""Launches that were undone while no client was connected: `undone/<session>.json`.

Someone who closed their laptop during a spawn believes that it runs, so `status` says otherwise
until the name is used again or the user dismisses it.
"""

import time
from contextlib import suppress

from node_agent.jobs.compat import exports
from node_agent.jobs.registry import Job
from node_agent.protocol import names
from node_agent.protocol.errors import OrcaError
from node_agent.protocol.jobs import JobStatus
from node_agent.system.store import durable, host


class UndoneLaunch(durable.Record):
    job_id: str
    session: str
    at: float
    note: str

    def describe(self, node: str) -> JobStatus:
        return JobStatus(
            node=node,
            session=self.session,
            job_id=self.job_id,
            state="failed",
            note=self.note,
            finished_at=exports.iso(self.at),
        )


def of(job: Job, cause: str) -> UndoneLaunch:
    note = f"its launch {cause} and was undone, so nothing was started"
    return UndoneLaunch(job.id, job.session, time.time(), note)


def record(job: Job) -> None:
    with suppress(OSError, OrcaError):  # A full disk must not keep a launch from being undone.
        durable.write_json(_path(job.session), of(job, "was interrupted"))


def forget(session: str) -> None:
    with suppress(OSError):
        durable.remove_file(_path(session))


def find(name: str) -> UndoneLaunch | None:
    """Return the undone launch with this session name or job id, if there is one."""
    launch = _read(name) or _read(names.session_in(name))
    return launch if launch and name in (launch.session, launch.job_id) else None


def everything() -> list[UndoneLaunch]:
    files = (name for name in durable.list_directory(_directory()) if name.endswith(".json"))
    return list(filter(None, (_read(file.removesuffix(".json")) for file in files)))


def _read(session: str) -> UndoneLaunch | None:
    with suppress(OrcaError):
        return durable.read_record(_path(session), UndoneLaunch)
    return None


def _directory() -> str:
    return f"{host.state_dir()}/undone"


def _path(session: str) -> str:
    return f"{_directory()}/{session}.json"
