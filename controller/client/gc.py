"""Clearing old records away. Only the command line offers it, so `Node` leaves it out."""

from controller.client.base import Client
from node_agent.protocol.gc import Collected, Gc


class GcClient(Client):
    def gc(self, *, execute: bool, older_than_days: float) -> Collected:
        """List the old job records, logs, backups and builds, and with `execute` remove them."""
        return self._call(Gc(execute=execute, older_than_days=older_than_days))
