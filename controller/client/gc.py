"""Clearing old records away. Only the command line offers it, so `Node` leaves it out."""

from controller.client.base import Client
from controller.workers.gc import prune_rescue_refs
from node_agent.protocol.gc import MAX_LISTED, Garbage, Gc, GcResult


class GcClient(Client):
    def gc(self, *, execute: bool, older_than_days: float | None) -> GcResult:
        """List what is old on the node, and merged rescue refs. With `execute`, remove them."""
        reply = self._call(Gc(execute=execute, older_than_days=older_than_days))
        refs = prune_rescue_refs(self._connection, execute=execute)
        reply.count += len(refs)
        reply.items = [*reply.items, *(Garbage("ref", ref) for ref in refs)][:MAX_LISTED]
        return reply
