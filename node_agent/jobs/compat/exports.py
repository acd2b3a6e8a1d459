"""remote-fleet's files, which we write for our jobs so that it can see and stop them."""

import os
import time
from contextlib import suppress

import msgspec

from node_agent.jobs.log import layout
from node_agent.jobs.registry import Job
from node_agent.protocol import digests
from node_agent.system.store import durable, host, paths

STOPPED_EXIT_CODE = 143


class RemoteFleetRecord(msgspec.Struct):
    """`jobs/<job_id>.json`. Only ours name a `host`."""

    job_id: str
    session: str
    workdir: str
    log_path: str
    status_path: str
    started_at: str
    command_sha256: str | None = None
    registered: bool = True
    host: str | None = None


class RemoteFleetExit(msgspec.Struct, omit_defaults=True):
    """`<log>.remote-fleet-status.json`."""

    exit_code: int
    finished_at: str
    job_id: str
    session: str
    stopped_by_remote_fleet: bool = False


def records_dir() -> str:
    return f"{paths.remote_fleet_dir()}/jobs"


def record_path(job_id: str) -> str:
    return f"{records_dir()}/{job_id}.json"


def status_path(log_path: str) -> str:
    return f"{log_path}.remote-fleet-status.json"


def displaced_outcome_path(job_id: str) -> str:
    """Return where we keep the exit record of a remote-fleet job whose log we appended to."""
    return f"{paths.state_dir()}/displaced-exits/{job_id}.json"


def iso(epoch: float, zone: str = "Z") -> str:
    return time.strftime("%Y-%m-%dT%H:%M:%S", time.gmtime(epoch)) + zone


def first_line(job: Job) -> bytes:
    record = job.record
    workdir = record.workdir.replace("\n", " ")
    facts = f"job_id={job.id} session={job.session} workdir={workdir}"
    return f"[remote-fleet] started_at={iso(record.started_at)} {facts}\n".encode()


def read_outcome(path: str) -> RemoteFleetExit | None:
    with suppress(OSError, ValueError), open(path, "rb") as file:
        return msgspec.json.decode(file.read(), type=RemoteFleetExit)
    return None


def read_listed(job_id: str) -> RemoteFleetRecord | None:
    with suppress(OSError, ValueError), open(record_path(job_id), "rb") as file:
        return msgspec.json.decode(file.read(), type=RemoteFleetRecord)
    return None


def displace_outcome(log_path: str) -> None:
    """Remove an earlier job's exit record from beside the log, where it would pass for ours.

    If that job was remote-fleet's, keep a copy, because it has no other record of its result.
    """
    earlier = read_outcome(status_path(log_path))
    if earlier and (listed := read_listed(earlier.job_id)) and listed.host is None:
        durable.write_json(displaced_outcome_path(listed.job_id), earlier)
    durable.remove_file(status_path(log_path))


def announce(job: Job, command: str, git_sha: str | None) -> None:
    """Write the files through which remote-fleet sees a job of ours that is starting."""
    record = job.record
    started_at = iso(record.started_at, "+00:00")
    listed = RemoteFleetRecord(
        job.id,
        job.session,
        record.workdir,
        record.log_path,
        status_path(record.log_path),
        started_at,
        digests.sha256(command.encode()),
        host=host.identity(),
    )
    durable.write_json(record_path(job.id), listed, sync=False)
    meta = {
        "version": 1,
        "job_id": job.id,
        "command": command,
        "workdir": record.workdir,
        "git_sha": git_sha,
        "host": os.uname().nodename,
        "user": os.environ.get("USER"),
        "started_at": started_at,
        "finished_at": None,
        "exit_code": None,
    }
    durable.write_json(_meta_path(record.log_path), meta, sync=False)


def write_last_line(log_path: str, outcome: RemoteFleetExit) -> None:
    line = f"[remote-fleet] finished_at={outcome.finished_at} exit_code={outcome.exit_code}\n"
    # Not created if it is gone: someone removed it on purpose.
    with open(os.open(log_path, os.O_RDWR | os.O_APPEND | os.O_NONBLOCK), "ab") as log:
        size = os.fstat(log.fileno()).st_size
        mid_line = size > 0 and os.pread(log.fileno(), 1, size - 1) != b"\n"
        log.write(b"\n" * mid_line + line.encode())


def write_outcome(log_path: str, outcome: RemoteFleetExit) -> None:
    """Record the outcome beside the log, unless the job has deleted the log's directory."""
    durable.write_json(status_path(log_path), outcome, sync=False, make_parents=False)
    with suppress(FileNotFoundError, ValueError), open(_meta_path(log_path), "rb") as file:
        meta = msgspec.json.decode(file.read(), type=dict)
        meta |= {"finished_at": outcome.finished_at, "exit_code": outcome.exit_code}
        durable.write_json(_meta_path(log_path), meta, sync=False, make_parents=False)


def _meta_path(log_path: str) -> str:
    return f"{layout.directory(log_path)}/meta.json"
