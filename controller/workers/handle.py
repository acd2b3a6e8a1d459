"""What `collect` and `cleanup` both need of a worker: its ledger entry and the PM's checkout."""

import os
from contextlib import suppress
from functools import cached_property

from controller import repository
from controller.link.connection import Connection
from controller.repository import Repository
from controller.state import ledger
from node_agent.protocol.delivery import Inspect, Work
from node_agent.protocol.errors import OrcaError
from node_agent.protocol.jobs import check_session
from node_agent.protocol.repos import NO_REPOSITORY


class WorkerHandle:
    """One worker on a node, and the repository on the PM that its work belongs in.

    `session` is the worker's name or its job id.
    """

    def __init__(self, connection: Connection, session: str, local_project: str | None) -> None:
        check_session(session, new=False)
        self.connection = connection
        self.node = connection.endpoint.name
        self.session = session
        self.local_project = local_project
        self._checkouts: dict[tuple[str, str], Repository] = {}

    def inspect(self) -> Work:
        """Ask the node what the worker's branch and worktree hold."""
        return self.connection.call(Inspect(self.session))

    @cached_property
    def entry(self) -> ledger.LedgerEntry | None:
        """The worker's ledger entry. The current repository is tried if the index leads to none."""
        found = ledger.entries(self.node, self.session)
        if not found and (here := repository.find(self.local_project)):
            ledger.enrol(here.common_dir)
            return ledger.entry_in(here.common_dir, self.node, self.session)
        return found[0] if found else None

    def checkout(self, work: Work) -> Repository:
        """Return the PM's checkout to fetch `work` into. It must have the worker's base commit."""
        key = work.remote_branch, work.base_sha
        if key not in self._checkouts:
            self._checkouts[key] = self._find_checkout(work)
        return self._checkouts[key]

    def _find_checkout(self, work: Work) -> Repository:
        entry = self.entry
        if entry and entry.remote_branch == work.remote_branch and not self.local_project:
            checkout = checkout_of(entry.common_dir)
        else:
            checkout = repository.require(self.local_project)
        # One that the queue started from another's result has a base that only its node may have.
        known_base = entry.pm.origin_main_sha if entry and entry.queued else None
        if not any(sha and checkout.git.commit(sha) for sha in (work.base_sha, known_base)):
            raise NO_REPOSITORY(
                f"{checkout.root} does not have {work.base_sha[:12]}, where {self.session} began",
                "Run this in the worker's own repository, after `git fetch`.",
            )
        return checkout


def checkout_of(common_dir: str) -> Repository:
    """Return a checkout of this repository: the worktree that we are in, else its main one."""
    for place in (os.curdir, os.path.dirname(common_dir)):
        with suppress(OrcaError, OSError):
            if (found := repository.require(place)).common_dir == os.path.realpath(common_dir):
                return found
    return Repository(common_dir, common_dir)
