"""Probing the node, spawning a worker, and listing leases and receipts."""

from node_agent.handlers import queued_workers, recovery
from node_agent.protocol.dispatch import (
    FindWorkers,
    LeaseList,
    Leases,
    Preflight,
    PreflightReply,
    Probe,
    ProbeReport,
    QueueSpawn,
    Spawn,
    Spawned,
    WorkerBrief,
)
from node_agent.protocol.receipts import ReceiptList, Receipts
from node_agent.system import config
from node_agent.system.context import Context
from node_agent.workers import listing, repeats
from node_agent.workers import probe as readings
from node_agent.workers import spawn as spawning
from node_agent.workers.admission import authority
from node_agent.workers.admission import receipts as inbox


def probe(request: Probe, context: Context) -> ProbeReport:
    return readings.probe(request, context, thorough=True)


def preflight(request: Preflight, context: Context) -> PreflightReply:
    if request.is_queued and (queued := queued_workers.find_repeat(request, context)):
        return PreflightReply(earlier=queued)
    if earlier := repeats.find(request.session, request.spawn_id, request.operation_id):
        return PreflightReply(earlier=repeats.describe(earlier, context))
    on_cluster = config.uses_slurm(context.settings)
    if on_cluster and (queued := queued_workers.find_repeat(request, context)):
        return PreflightReply(earlier=queued)
    holder = listing.named(request.session)
    # The same spawn may have been admitted this very moment.
    is_same = holder and holder.record and holder.record.spawn_id == request.spawn_id
    if holder and not is_same and (holder.verdict.is_live or not request.resume):
        raise repeats.name_taken(holder, context.settings.name)
    live = listing.live()
    return PreflightReply(
        workers=find_workers(FindWorkers(request.sessions), context),
        busy=[worker.job.session for worker in live if worker.holds_slot],
        max_receipt_ttl_seconds=authority.rules(context.settings).max_ttl_seconds,
        report=readings.probe(request.probe, context, live),
    )


def spawn(request: Spawn, context: Context) -> Spawned:
    # The first is from `orca-node spawn`.
    if request.options.is_queued() or config.uses_slurm(context.settings):
        return queued_workers.enqueue(QueueSpawn(spawn=request), context)
    with recovery.event_if_undone(request.session):
        return spawning.spawn(
            request, context, lambda: queued_workers.admit_direct(request, context)
        )


def find_workers(request: FindWorkers, context: Context) -> list[WorkerBrief]:
    started = repeats.briefs(request.sessions, context)
    return started + queued_workers.briefs({*request.sessions} - {one.session for one in started})


def leases(request: Leases, context: Context) -> LeaseList:
    return readings.list_leases(context)


def receipts(request: Receipts, context: Context) -> ReceiptList:
    return inbox.consumed(request.limit)
