"""Making one machine ready: our build, its name, the policy, a clone, and a config entry."""

import hashlib
import os
import re
from typing import Any

from msgspec import Struct

from controller import config, repository
from controller.archive.sources import build_id
from controller.link.connection import Connection
from controller.nodes.probe import probe
from controller.repository import Repository, pm_checkout
from controller.repository.supplier import Supplier
from node_agent.protocol.config import NodeEntry
from node_agent.protocol.dispatch import ProbeReport
from node_agent.protocol.errors import USAGE, OrcaError
from node_agent.protocol.provision import (
    FinishClone,
    PlaceClone,
    PlacedClone,
    PolicyOutcome,
    Prepare,
)
from node_agent.protocol.repos import NO_BASE, GitSource, Repo
from node_agent.system.config import config_keys, policy
from node_agent.system.store import locks, paths

_CLONES = "~/orca"


class Provisioned(Struct, kw_only=True):
    """The result of `provision`. `changed` is false if everything was in place already."""

    node: str
    changed: bool
    build: str
    policy: PolicyOutcome
    runner: str = "tmux"
    # The runner that may suit the machine better: `slurm` where sbatch was found.
    suggested_runner: str | None = None
    repository: str | None = None
    remote_root: str | None = None
    git_source: GitSource | None = None
    # Whether it could take a worker now. `spawn --provision` leaves this to the spawn's own probe.
    probe: ProbeReport | None = None


def provision(
    connection: Connection,
    *,
    local_project: str | None = None,
    remote_root: str | None = None,
    skip_clone: bool = False,
    python: str | None = None,
    replace_policy: bool = False,
    then_probe: bool = False,
) -> Provisioned:
    """Set up the node at the other end. Its entry changes, so read that again afterwards."""
    if "" in (remote_root, python):
        raise USAGE("--remote-root and --python cannot be empty")
    name = connection.endpoint.name
    here = repository.find(local_project)
    our_policy = _policy_to_copy(required=replace_policy)
    if python:
        connection.close()
        connection.endpoint.python = python
    installed = connection.install()
    prepared = connection.call(Prepare(our_policy, replace_policy))
    # Before the clone, so that a node whose clone fails is still ready for jobs.
    enabled = _record(name, {("enabled",): True} | ({("python",): python} if python else {}))
    result = Provisioned(
        node=name,
        changed=installed or prepared.changed or enabled,
        build=build_id(),
        policy=prepared.policy,
        runner=prepared.runner,
        suggested_runner="slurm" if prepared.has_sbatch and prepared.runner != "slurm" else None,
    )
    if here:
        try:
            _provide_clone(connection, here, result, remote_root, skip_clone)
        except OrcaError as error:
            # Someone who wants only jobs may well be standing in an empty or offline repository.
            if local_project or remote_root or not NO_BASE.matches(error):
                raise
            connection.notify(f"warning: no clone was made: {error.message}\nhint: {error.hint}")
    elif remote_root:
        result.remote_root = remote_root
        result.changed |= _record(name, {("remote_root",): remote_root})
    if then_probe:
        result.probe = probe(connection, config.entry(name), here if result.repository else None)
        if result.probe.status == "unreachable":
            raise result.probe.gaps[0].as_error()
    return result


def _policy_to_copy(required: bool) -> bytes | None:
    path = policy.Rules(paths.config_dir(), "the PM").path
    try:
        with open(path, "rb") as file:
            return file.read()
    except FileNotFoundError:
        if required:
            raise USAGE(f"--replace-policy has nothing to copy: there is no {path}") from None
        return None


def _provide_clone(
    connection: Connection, here: Repository, result: Provisioned, chosen: str | None, skip: bool
) -> None:
    entry = config.entry(result.node)
    project = here.project(entry)
    branch, sha = here.base(project.base_branch)
    order = PlaceClone(
        key=here.key,
        roots=[chosen] if chosen else _candidate_roots(here, entry),
        origin_url=here.origin_url,
        base_branch=branch,
        git_source=project.git_source,
        sha256=len(sha) > 40,
        may_create=not skip,
        first_commits=here.git("rev-list", "--max-parents=0", sha).split() if chosen else [],
    )
    placed = connection.call(order)
    if placed.unreachable or (placed.changed and here.origin_url is None):
        why = f"cannot reach origin ({placed.unreachable})" if here.origin_url else "has no origin"
        connection.notify(f"{result.node} {why}, so commits will come from the PM (git_source: pm)")
    result.changed |= _record_clone(result.node, here, placed) or placed.changed
    if placed.exists:
        repo = Repo(here.key, placed.root, branch, sha, placed.git_source)
        result.changed |= here.with_base(
            connection, repo, lambda base: _finish_clone(connection, here, base)
        )
    result.repository, result.remote_root = here.key, placed.root
    result.git_source = placed.git_source


def _finish_clone(connection: Connection, here: Repository, repo: Repo) -> bool:
    checkout = pm_checkout.describe(here)
    request = FinishClone(repo, _author(here), checkout)
    supplier = Supplier(connection, here, repo)
    return supplier.until_complete(checkout, lambda: connection.call(request))


def _candidate_roots(here: Repository, entry: NodeEntry) -> list[str]:
    ours = entry.projects.get(here.project_name(entry))
    if ours and ours.remote_root:
        return [ours.remote_root]
    name = re.sub(r"[^\w.-]+", "-", os.path.basename(here.key)).strip(".-") or "repository"
    distinct = f"{_CLONES}/{name}-{hashlib.sha256(here.key.encode()).hexdigest()[:8]}"
    taken = {other.remote_root for other in entry.projects.values()}
    preferred = (entry.remote_root, f"{_CLONES}/{name}")
    return [*(root for root in preferred if root and root not in taken), distinct]


def _record_clone(node: str, here: Repository, placed: PlacedClone) -> bool:
    """Save where the clone is, and return whether the config changed.

    The first repository's clone is the node's `remote_root`. Each later one names its own.
    """
    with locks.locked(f"{paths.pm_state_dir()}/provision.lock", 60):
        entry = config.entry(node)
        name = here.project_name(entry)
        ours: config_keys.Path = ("projects", name)
        values = {(*ours, "git_source"): str(placed.git_source)}
        if here.project(entry).remote_root != placed.root:
            values[(*ours, "remote_root") if entry.remote_root else ("remote_root",)] = placed.root
        return _record(node, values)


def _record(node: str, values: dict[config_keys.Path, Any]) -> bool:
    in_entry = {("remote_nodes", node, *path): value for path, value in values.items()}
    return config_keys.store(paths.config_file(), in_entry)


def _author(here: Repository) -> tuple[str, str] | None:
    name, email = (here.git.ask("config", key) for key in ("user.name", "user.email"))
    return (name, email) if name and email else None
