"""Reading a worker's work: its diff, its transcript and what it has used."""

from collections.abc import Iterable, Sequence

from msgspec import Struct

from controller.client.base import Client
from node_agent.protocol.review import (
    MAX_DIFF_BYTES,
    MAX_PAGE_CHARACTERS,
    Diff,
    ReadDiff,
    ReadTranscript,
    ReadUsage,
    Tokens,
    Transcript,
    WorkerUsage,
)
from node_agent.protocol.sessions import SessionFailure


class Usage(Struct, kw_only=True):
    """What some workers have used. The totals add up the workers that report a figure."""

    workers: list[WorkerUsage]
    tokens: Tokens
    cost_usd: float | None
    # Why a node's workers are missing, by the node's name.
    failed_nodes: dict[str, str] = {}
    # The sessions and globs that were asked for and are not counted.
    failures: list[SessionFailure] = []

    @classmethod
    def of(cls, workers: Iterable[WorkerUsage]) -> "Usage":
        listed = list(workers)
        costs = [worker.cost_usd for worker in listed if worker.cost_usd is not None]
        tokens = sum((worker.tokens for worker in listed if worker.tokens), Tokens())
        return cls(workers=listed, tokens=tokens, cost_usd=sum(costs) if costs else None)

    def exit_code(self) -> int:
        """Return 1 if the totals leave out a node or a session, and otherwise 0."""
        return int(bool(self.failed_nodes or self.failures))


class ReviewClient(Client):
    def diff(
        self,
        session: str,
        *,
        stat: bool = False,
        paths: Sequence[str] = (),
        max_bytes: int = MAX_DIFF_BYTES,
    ) -> Diff:
        """Return a worker's committed, uncommitted and untracked work, against its base.

        `stat` gives a diffstat in place of the patch, and `paths` (git's pathspecs) narrows it.
        Nothing in the worktree changes. `text` is exact, so escape it before you print it.
        """
        listed = [paths] if isinstance(paths, str) else list(paths)
        return self._call(ReadDiff(session=session, stat=stat, paths=listed, max_bytes=max_bytes))

    def transcript(
        self,
        session: str,
        *,
        last: bool = False,
        cursor: str | None = None,
        page_characters: int = MAX_PAGE_CHARACTERS,
    ) -> Transcript:
        """Return a page of a worker's conversation, from its agent's own record.

        Give a page's `next_cursor` as `cursor` for the next. With `last`, the only entry is the
        agent's final message, whole.
        """
        return self._call(
            ReadTranscript(
                session=session, last=last, cursor=cursor, page_characters=page_characters
            )
        )

    def usage(self, sessions: str | Sequence[str] = ()) -> Usage:
        """Return the tokens, cost and quota windows of these workers, or of all on this node."""
        from controller.jobs import matching

        listed = matching.expand(self._connection, sessions, "workers")
        return self._usage_of(listed)

    def _usage_of(self, names: list[str]) -> Usage:
        reply = self._call(ReadUsage(sessions=names))
        if reply.failures and not reply.workers:
            raise reply.failures[0].error()
        usage = Usage.of(reply.workers)
        usage.failures = reply.failures
        return usage
