"""The lease files in a clone, through which the older scripts and other hosts see our workers.

Our own workers are counted from their jobs, so a file that outlives its job leaks nothing.
"""

import os
import re
import time
from contextlib import AbstractContextManager, suppress
from functools import cached_property

from node_agent.jobs import records, registry
from node_agent.protocol import digests
from node_agent.protocol.dispatch import LeaseHolder
from node_agent.protocol.errors import OrcaError
from node_agent.system.process import processes
from node_agent.system.store import cluster, durable, host, locks
from node_agent.system.tools.tmux import Tmux
from node_agent.workers import orca_app
from node_agent.workers.record import FILE, WorkerRecord

SCHEMA = "multi-agent-orchestration.provider-lease.v1"
_PROVISIONAL_SECONDS = 600
# A lease that was taken on a compute node is the cluster's, and any of its hosts may remove it.
_CLUSTER_PREFIX = "cluster:"


class Lease(durable.Record, kw_only=True):
    schema: str = SCHEMA
    state: str
    created_at: str | float | None = None
    updated_at: str | float | None = None
    provider: str
    backend: str | None = None
    session: str
    project: str | None = None
    owner_pid: int | None = None
    max_concurrency: int | None = None
    transport: str | None = None
    resource_handle: str | None = None
    # Only ours have these.
    host: str | None = None
    job_id: str | None = None


def key(name: str, flags: int = re.UNICODE) -> str:
    """Return the file name for a provider or a session. Letters of any script are kept."""
    plain = re.sub(r"[^\w.-]", "-", name, flags=flags)[:40]
    return f"{plain}-{digests.sha256(name.encode())[:20]}"


def spellings(provider: str) -> set[str]:
    """Return the directories that may hold a provider's leases: 0.1 keeps only ASCII letters."""
    return {key(provider), key(provider, re.ASCII)}


class LeaseFiles:
    def __init__(self, common_dir: str, tmux: str | None = None) -> None:
        self._directory = f"{common_dir}/orchestration/provider-leases"
        self._tmux = tmux

    def locked(self) -> AbstractContextManager[None]:
        return locks.locked(f"{self._directory}/.lock", 30)

    def others(self, ours: set[str], *, tidy: bool = False) -> list[LeaseHolder]:
        """Return the leases of other tools and hosts. `ours` are this host's live workers' ids.

        With `tidy`, which needs the lock, the files of this host's ended workers are removed.
        """
        holders = []
        for path in self._paths():
            try:
                lease = durable.read_record(path, Lease)
            except OrcaError:
                if not self._was_ours(path):
                    holders.append(_damaged(path))
                continue
            if lease and _is_ours(lease) and lease.job_id:
                if tidy and lease.job_id not in ours:
                    durable.remove_file(path)
            elif lease and (alive := self._is_alive(lease, path)) is not False:
                holders.append(
                    LeaseHolder(
                        provider=lease.provider,
                        session=lease.session,
                        state="held" if alive else "unknown",
                        job_id=lease.job_id,
                        project=lease.project,
                        host=lease.host,
                    )
                )
        return holders

    def take(self, job_id: str, record: WorkerRecord, limit: int) -> None:
        """Write the worker's lease file. The caller must hold the lock."""
        lease = Lease(
            state="provisional",
            created_at=_now(),
            updated_at=_now(),
            provider=record.provider,
            backend=record.backend,
            session=record.session,
            project=record.worktree.root,
            owner_pid=os.getpid(),
            max_concurrency=limit,
            transport="tmux",
            resource_handle=record.session,
            host=f"{_CLUSTER_PREFIX}{cluster.name()}" if cluster.is_in_job() else host.identity(),
            job_id=job_id,
        )
        durable.write_json(self._path(record), lease)

    def activate(self, job_id: str, record: WorkerRecord) -> None:
        with self.locked():
            lease = durable.read_record(self._path(record), Lease)
            if lease and lease.job_id == job_id:
                lease.state, lease.updated_at = "active", _now()
                durable.write_json(self._path(record), lease)

    def release(self, record: WorkerRecord) -> None:
        for path in filter(os.path.exists, self._possible_paths(record)):
            with self.locked():
                try:
                    lease = durable.read_record(path, Lease)
                    is_ours = lease is not None and _is_ours(lease)
                except durable.LaterVersionError:
                    is_ours = False
                except OrcaError:  # Left behind, it would hold a lease once its job was archived.
                    is_ours = True
                if is_ours:
                    durable.remove_file(path)

    def is_held_by(self, session: str) -> bool | None:
        """Return whether the older scripts' lease for `session` is alive, or None if unknown."""
        for path in self._paths():
            if os.path.basename(path) == f"{key(session)}.json":
                with suppress(OrcaError):
                    if (lease := durable.read_record(path, Lease)) and lease.job_id is None:
                        return self._is_alive(lease, path)
        return None

    def _path(self, record: WorkerRecord) -> str:
        return f"{self._directory}/{key(record.provider)}/{key(record.session)}.json"

    def _possible_paths(self, record: WorkerRecord) -> list[str]:
        name = f"{key(record.session)}.json"
        return [f"{self._directory}/{place}/{name}" for place in spellings(record.provider)]

    def _paths(self) -> list[str]:
        places = (f"{self._directory}/{name}" for name in durable.list_directory(self._directory))
        return [
            f"{place}/{name}"
            for place in places
            if os.path.isdir(place)
            for name in durable.list_directory(place)
            if name.endswith(".json")
        ]

    def _was_ours(self, path: str) -> bool:
        """Return whether a damaged file is named after a worker of ours, whose job then decides."""
        known = (job.try_read(FILE, WorkerRecord) for job in registry.current())
        return any(worker and path in self._possible_paths(worker) for worker in known)

    def _is_alive(self, lease: Lease, path: str) -> bool | None:
        """Return whether the lease's holder still runs, or None if that cannot be judged."""
        if lease.host not in (None, host.identity()):
            return _runs_on_another_host(lease)
        if lease.state == "provisional" and lease.owner_pid:
            owner = processes.look(lease.owner_pid)
            is_fresh = time.time() - _modified(path) <= _PROVISIONAL_SECONDS
            return is_fresh and owner is not None and not owner.is_zombie
        if lease.state == "active" and lease.transport == "orca_terminal":
            return orca_app.has_terminal(lease.resource_handle) if lease.resource_handle else False
        is_in_tmux = lease.state == "active" and lease.transport in (None, "tmux")
        if is_in_tmux and self._sessions is not None:
            return (lease.resource_handle or lease.session) in self._sessions
        return None

    @cached_property
    def _sessions(self) -> set[str] | None:
        with suppress(OrcaError):
            return {pane.session for pane in Tmux(self._tmux).panes()}
        return None


def _is_ours(lease: Lease) -> bool:
    name = cluster.name()
    return lease.host == host.identity() or (
        bool(name) and lease.host == f"{_CLUSTER_PREFIX}{name}"
    )


def _damaged(path: str) -> LeaseHolder:
    # Its directory still tells whose it is, to anyone who knows the provider's name.
    return LeaseHolder(provider=path.split("/")[-2], session=path, state="unknown")


def _runs_on_another_host(lease: Lease) -> bool | None:
    """Judge another host's lease through the shared home, since its pids mean nothing here."""
    jobs = f"{host.all_state_dir()}/{lease.host}/jobs"
    if lease.host and lease.host.startswith(_CLUSTER_PREFIX):
        jobs = f"{cluster.all_state_dir()}/{lease.host.removeprefix(_CLUSTER_PREFIX)}/jobs"
    if not lease.job_id or not os.path.isdir(jobs):
        return None
    job = f"{jobs}/{lease.job_id}"
    return None if os.path.isdir(job) and not os.path.exists(f"{job}/{records.EXIT}") else False


def _modified(path: str) -> float:
    try:
        return os.stat(path).st_mtime
    except FileNotFoundError:
        return 0


def _now() -> str:
    return time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime())
