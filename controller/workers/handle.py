"""What `collect` and `cleanup` both need of a worker: its ledger entry and the PM's checkout."""

import os
from collections.abc import Callable
from contextlib import suppress
from functools import cached_property, partial

from controller import repository
from controller.link.background import in_background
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
        self._checkout_in_ledger: Callable[[], Repository] | None = None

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

    def start_finding_checkout(self) -> None:
        """Look for the repository that the ledger names, while the caller waits for the node."""
        found = [] if self.local_project else ledger.entries(self.node, self.session)
        if found and not self._checkout_in_ledger:
            self.entry = found[0]
            self._checkout_in_ledger = in_background(partial(checkout_of, found[0].common_dir))

    def checkout(self, work: Work) -> Repository:
        """Return the PM's checkout to fetch `work` into. It must have the worker's base commit."""
        key = work.remote_branch, work.base_sha
        if key not in self._checkouts:
            self._checkouts[key] = self._find_checkout(work)
        return self._checkouts[key]

    def _find_checkout(self, work: Work) -> Repository:
        entry = self.entry
        if entry and entry.remote_branch == work.remote_branch and not self.local_project:
            checkout = (self._checkout_in_ledger or partial(checkout_of, entry.common_dir))()
        else:
            checkout = repository.require(self.local_project)
        # One that the queue started from another's result has a base that only its node may have.
        known_base = entry.pm.origin_main_sha if entry and entry.queued else None
        if not any(sha and checkout.has_commit(sha) for sha in (work.base_sha, known_base)):
            raise NO_REPOSITORY(
                f"{checkout.root} does not have {work.base_sha[:12]}, where {self.session} began",
                "Run this in the worker's own repository, after `git fetch`.",
            )
        return checkout


def checkout_of(common_dir: str) -> Repository:
    """Return a checkout of this repository: the worktree that we are in, else its main one."""
    places = [os.curdir, os.path.dirname(common_dir)]
    if not os.path.isdir(f"{common_dir}/worktrees"):  # It has one, most likely around it.
        places.reverse()
    for place in places:
        with suppress(OrcaError, OSError):
            if (found := repository.require(place)).common_dir == os.path.realpath(common_dir):
                return found
    return Repository(common_dir, common_dir)
