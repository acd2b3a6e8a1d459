"""The questions that `Fleet` asks a node before it places a worker. `Node` leaves them out."""

from msgspec.structs import replace

from controller import repository
from controller.client.workers import WorkerClient
from controller.nodes import probe
from controller.state import ledger
from controller.workers import script_workers, settling
from node_agent.protocol.config import NodeEntry
from node_agent.protocol.dispatch import FindWorkers, Probe, WorkerBrief
from node_agent.protocol.placement import AskOffer, Offer


class PlacementClient(WorkerClient):
    def offer(
        self, entry: NodeEntry, project: repository.Repository, backend: str, provider: str | None
    ) -> Offer:
        """Ask how much room the node has for a worker on `project`, under the config `entry`."""
        repo = probe.likely_repo(project, entry)
        request = Probe(
            limits=probe.limits(entry),
            # As if the base came from the PM, so that only the node that is chosen fetches.
            repo=repo and replace(repo, git_source="pm"),
            backend=backend,
            api_provider=provider,
        )
        sessions = [sent.session for sent in ledger.entries(self.name)]
        offer = probe.ask(self._connection, AskOffer(request, sessions))
        offer.unfinished += len(script_workers.unfinished(self._connection))
        return offer

    def workers_named(self, session: str) -> list[WorkerBrief]:
        """Return the node's workers of this name. If it has none, update the ledger to match."""
        workers = probe.ask(self._connection, FindWorkers([session]))
        if not workers:
            settling.settle(self._connection)
        return workers
