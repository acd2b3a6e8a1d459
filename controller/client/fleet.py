"""Waiting for a node's jobs, and examining the node."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Literal

from controller.client.base import Client

if TYPE_CHECKING:
    from node_agent.protocol.doctor import Finding
    from node_agent.protocol.wait import WaitResult


class FleetClient(Client):
    def wait(
        self,
        sessions: str | Sequence[str],
        *,
        any_one: bool = False,
        until: Literal["done", "idle"] = "done",
        timeout_seconds: float | None = None,
    ) -> WaitResult:
        """Wait until every session, or `any_one`, is done or needs the PM.

        It rides out dropped links. A timeout is a result, not an exception, and stops nothing.
        `until="idle"` also returns when an agent ends its turn without a report.
        """
        from controller.client.jobs import JobClient
        from controller.fleet.waiting import wait

        return wait(
            [sessions] if isinstance(sessions, str) else sessions,
            [self.name],
            any_one=any_one,
            until=until,
            timeout_seconds=timeout_seconds,
            # A channel of its own, since a wait ends by abandoning its call.
            connect=lambda name: JobClient(name, notify=self._notify),
            cancelled=self._connection.cancelled,
        )

    def doctor(self) -> list[Finding]:
        """Check the node, and give the fix for each finding. It installs and mends nothing."""
        from controller.nodes.doctor import examine_node

        return examine_node(self._connection, self._entry)
