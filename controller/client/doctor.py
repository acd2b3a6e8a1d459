"""Checking a node's health."""

from __future__ import annotations

from typing import TYPE_CHECKING

from controller.client.base import Client

if TYPE_CHECKING:
    from node_agent.protocol.doctor import Finding


class DoctorClient(Client):
    def doctor(self, *, test_notify: bool = False) -> list[Finding]:
        """Check the node, and give the fix for each finding. It installs and fixes nothing.

        `test_notify` also runs the node's `notify_command`, on an event of the kind `test`.
        """
        from controller.nodes.doctor import examine_node

        return examine_node(self._connection, self._entry, test_notify)
