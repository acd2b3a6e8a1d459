"""Leases, the hard limit on the workers of one provider. Each lasts as long as its job."""

import time
from collections.abc import Sequence

from node_agent.protocol.dispatch import (
    LEASES_TAKEN,
    RATE_LIMITED,
    LeaseHolder,
    ProviderRoom,
    Refusal,
)
from node_agent.protocol.errors import OrcaError
from node_agent.protocol.frames import NodeSettings
from node_agent.system import config
from node_agent.system.process import harness
from node_agent.system.store import host
from node_agent.workers.admission.lease_files import LeaseFiles, spellings
from node_agent.workers.admission.quota import Quota
from node_agent.workers.listing import Worker
from node_agent.workers.record import WorkerRecord


class LeaseLimits:
    """What the node's own config allows each provider."""

    def __init__(self, settings: NodeSettings) -> None:
        self._node = settings.name
        loaded = config.node_config(settings)
        self.concurrency = loaded.concurrency
        self.quota = Quota(loaded.quota_aware_routing, config.node_config_dir(settings))

    def limit(self, backend: str) -> int:
        """Return how many leases one provider of this backend has. 0 means no limit."""
        return self._setting(backend)[1]

    def require_room(self, holders: Sequence[LeaseHolder], provider: str, backend: str) -> None:
        held = _held(holders, [provider])
        if stalled := [holder for holder in held if holder.state == "rate_limited"]:
            retry_at = max(holder.retry_at or 0 for holder in stalled)
            wait = f" for another {retry_at - time.time():.0f} s" if retry_at > time.time() else ""
            raise RATE_LIMITED(
                f"{provider} on {self._node} is rate-limited{wait} ({_names(stalled)})",
                "Use another --api-provider, or wait for it to recover (--queue SECONDS).",
                retry_at=retry_at or None,
            )
        setting, limit = self._setting(backend)
        if limit:
            self._require_fewer(held, provider, setting, limit)
        for name, lane in self.quota.lanes_of(provider).items():
            if lane.concurrency_cap is not None:
                setting = f"quota_aware_routing.lanes.{name}.concurrency_cap"
                in_lane = _held(holders, lane.providers)
                self._require_fewer(in_lane, f"lane {name}", setting, lane.concurrency_cap)

    def room(self, holders: Sequence[LeaseHolder], provider: str, backend: str) -> ProviderRoom:
        held = len(_held(holders, [provider]))
        room = ProviderRoom(provider=provider, limit=self.limit(backend), held=held)
        try:
            room.remaining_percent = self.quota.check(provider)
            self.require_room(holders, provider, backend)
        except OrcaError as error:
            room.refusal = Refusal.of(error)
            room.remaining_percent = error.details.get("remaining_percent", room.remaining_percent)
        return room

    def _setting(self, backend: str) -> tuple[str, int]:
        for name, limit in self.concurrency.per_backend.items():
            if harness.canonical(name) == backend:
                return f"concurrency.per_backend.{name}", limit
        return "concurrency.max_per_provider", self.concurrency.max_per_provider

    def _require_fewer(self, held: list[LeaseHolder], whose: str, setting: str, limit: int) -> None:
        if len(held) >= limit:
            names = f" ({_names(held)})" if held else ""
            raise LEASES_TAKEN(
                f"{whose} on {self._node} has {len(held)} of {limit} leases held{names}",
                f"Wait for one (--queue SECONDS), or: orca-ctl config set -n {self._node} "
                f"{setting} {len(held) + 1}",
            )


def holders(
    workers: Sequence[Worker], files: Sequence[LeaseFiles], *, tidy: bool = False
) -> list[LeaseHolder]:
    """List this host's live `workers`, in any repository, and others' leases in `files`."""
    ours = {worker.job.id for worker in workers}
    others = [holder for clone in files for holder in clone.others(ours, tidy=tidy)]
    return [*map(_holder, workers), *others]


def release(record: WorkerRecord) -> None:
    """Remove the lease file of a worker that has ended, or never began."""
    LeaseFiles(record.worktree.common_dir).release(record)


def _holder(worker: Worker) -> LeaseHolder:
    holder = LeaseHolder(
        provider=worker.record.provider if worker.record else None,
        session=worker.job.session,
        state="held",
        job_id=worker.job.id,
        project=worker.record.worktree.root if worker.record else None,
        host=host.identity(),
    )
    if worker.is_done_and_idle:
        holder.state = "resting"
    elif worker.record is None or worker.verdict.state == "unknown":
        holder.state = "unknown"
    elif worker.agent.activity == "rate_limited":
        holder.state, holder.retry_at = "rate_limited", worker.agent.retry_at
    return holder


def _held(holders: Sequence[LeaseHolder], providers: list[str]) -> list[LeaseHolder]:
    # Of a damaged lease, only the name of its provider's directory is known.
    directories = (name for provider in providers for name in spellings(provider))
    counted = {None, *providers, *directories}
    return [h for h in holders if h.state != "resting" and h.provider in counted]


def _names(holders: list[LeaseHolder]) -> str:
    names = [h.session + (": cannot be judged" if h.state == "unknown" else "") for h in holders]
    return ", ".join([*names[:10], "…"] if names[10:] else names)
