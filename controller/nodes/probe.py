"""Asking a node whether it can take a worker, while the PM fetches the base for itself."""

import time
from collections.abc import Callable
from typing import TypeVar

from controller.link.background import in_background
from controller.link.connection import Connection
from controller.repository import Repository
from node_agent.protocol.config import NodeEntry, Thresholds
from node_agent.protocol.dispatch import (
    CLOCK_SKEW,
    MAX_CLOCK_SKEW_SECONDS,
    NO_SHA,
    Probe,
    ProbeReport,
)
from node_agent.protocol.errors import UNREACHABLE, Exit, OrcaError
from node_agent.protocol.frames import Request
from node_agent.protocol.repos import BASE_MISMATCH, Repo

R = TypeVar("R")


def probe(
    connection: Connection,
    node: NodeEntry,
    repository: Repository | None,
    *,
    backend: str | None = None,
    api_provider: str | None = None,
) -> ProbeReport:
    """Return the node's readings, and every reason why it cannot take a worker.

    Being unreachable is one such reason. Nothing is installed.
    """
    name = connection.endpoint.name
    guess = likely_repo(repository, node) if repository else None
    fetched = fetch_in_background(repository, name, node) if repository else None

    def look(repo: Repo | None) -> ProbeReport:
        request = Probe(
            limits=limits(node),
            repo=repo,
            root=node.remote_root,
            backend=backend,
            api_provider=api_provider,
        )
        return with_clock_checked(ask(connection, request))

    may_install, connection.may_install = connection.may_install, False
    report = ProbeReport(node=name)
    try:
        report = look(guess)
        if repository and fetched:
            repo = fetched()
            if guess and guess.base_branch != repo.base_branch:
                report = look(repo)
            if repo.git_source == "origin" and report.base_sha not in (None, repo.base_sha):
                report = repository.with_base(connection, repo, lambda r: _at_base(look(r), r))
    except OrcaError as error:
        if error.exit_code == Exit.USAGE:
            raise
        report.add(error)
    finally:
        connection.may_install = may_install
    return report


def ask(connection: Connection, request: Request[R]) -> R:
    """Send a read-only request, and report a crash or a hang on the node as UNREACHABLE.

    Such a probe tells us no more than one that never arrived.
    """
    try:
        return connection.call(request)
    except OrcaError as error:
        if error.exit_code not in (Exit.UNCERTAIN, Exit.TIMEOUT):
            raise
        name = connection.endpoint.name
        raise UNREACHABLE(
            f"the probe of {name} failed: {error.message}", f"Run: orca-ctl doctor -n {name}"
        ) from error


def limits(node: NodeEntry) -> Thresholds:
    return Thresholds(*(getattr(node, key) for key in Thresholds.__struct_fields__))


def likely_repo(repository: Repository, node: NodeEntry) -> Repo | None:
    """Guess what the node should fetch, before the PM's own fetch has shown the base branch."""
    project = repository.project(node)
    if project.remote_root is None:
        return None
    branch = project.base_branch or repository.likely_base()
    return Repo(repository.key, project.remote_root, branch, NO_SHA, project.git_source)


def fetch_in_background(repository: Repository, name: str, node: NodeEntry) -> Callable[[], Repo]:
    """Start the PM's fetch, and return a function that waits for its outcome."""
    return in_background(lambda: repository.fetch_base(name, node))


def with_clock_checked(report: ProbeReport) -> ProbeReport:
    """Add the clock skew to a report. Call this as soon as the report arrives.

    The node reads its clock last.
    """
    assert report.clock_epoch is not None
    skew = report.clock_skew_seconds = round(report.clock_epoch - time.time(), 1)
    if abs(skew) > MAX_CLOCK_SKEW_SECONDS:
        report.add(
            CLOCK_SKEW(
                f"the clock of {report.node} is {abs(skew):.0f} s "
                f"{'ahead of' if skew > 0 else 'behind'} the PM's; the limit is "
                f"{MAX_CLOCK_SKEW_SECONDS} s",
                "Turn on network time on both machines (`timedatectl set-ntp true`).",
            )
        )
    return report


def _at_base(report: ProbeReport, repo: Repo) -> ProbeReport:
    if report.base_sha and report.base_sha != repo.base_sha:
        raise BASE_MISMATCH(
            f"{repo.base_ref} is {report.base_sha[:12]} on {report.node} and "
            f"{repo.base_sha[:12]} on the PM",
            "Check that both use the same origin, or send commits from the PM: "
            f"orca-ctl config set -n {report.node} git_source pm",
            base_sha=report.base_sha,
        )
    return report
