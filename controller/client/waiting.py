"""Waiting for a node's jobs."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Literal

from controller.client.base import Client
from controller.client.opener import Opener

if TYPE_CHECKING:
    from node_agent.protocol.wait import WaitResult


class WaitClient(Client):
    def wait(
        self,
        sessions: str | Sequence[str],
        *,
        any_one: bool = False,
        until: Literal["done", "idle"] = "done",
        timeout_seconds: float | None = None,
    ) -> WaitResult:
        """Wait until every session, or `any_one`, finishes or needs you.

        `sessions` are names, job ids or globs.
        It reconnects when a link drops. A timeout is a result, not an exception, and stops nothing.
        `until="idle"` also returns when an agent ends its turn without a report.
        """
        from controller.jobs import matching, waiting

        def locate(words: Sequence[str]) -> list[tuple[str, str]]:
            names = matching.expand(self._connection, words, "recent")
            return [(self.name, name) for name in names]

        return waiting.wait(
            [sessions] if isinstance(sessions, str) else sessions,
            locate=locate,
            connect=Opener(self._notify).connection,
            any_one=any_one,
            until=until,
            timeout_seconds=timeout_seconds,
            cancelled=self._connection.cancelled,
        )
