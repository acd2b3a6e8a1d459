"""Checking whether the node can take a worker. A check that fails does not hide the others."""

import sys
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from node_agent.protocol.backends import DEFAULT_BACKEND
from node_agent.protocol.dispatch import (
    LeaseHolder,
    LeaseList,
    Probe,
    ProbeReport,
    ProviderRoom,
    provider_of,
)
from node_agent.protocol.errors import OrcaError, from_os_error
from node_agent.protocol.repos import GIT_UNAVAILABLE, Repo
from node_agent.system import config
from node_agent.system.config import added_backends
from node_agent.system.context import Context
from node_agent.system.process import harness, login, programs
from node_agent.system.store import build, durable, host, paths
from node_agent.system.tools import versions
from node_agent.workers import listing
from node_agent.workers.admission import capacity, leases
from node_agent.workers.admission.lease_files import LeaseFiles
from node_agent.workers.listing import Worker
from node_agent.workers.repos import base, clones

_PROVIDER_SUFFIX = ".settings.json"


def probe(
    request: Probe, context: Context, live: list[Worker] | None = None, *, thorough: bool = False
) -> ProbeReport:
    """Run every check. A caller that has listed the live workers can pass them as `live`.

    With `thorough` it logs in as a worker would, which a spawn is about to do anyway.
    """
    report = ProbeReport(node=context.settings.name, host=host.identity(), build=build.identity())
    with _noting_refusal(report):
        report.runner = "slurm" if config.uses_slurm(context.settings) else "tmux"
    _find_tools(report, context)
    with _noting_refusal(report):
        _find_backends(report, request.backend, context, thorough)
    files = []
    if request.repo and report.tools["git"]:
        files = _look_at_clone(report, request.repo, context)
    elif request.root and report.tools["git"]:
        report.root = context.path(request.root)
        with _noting_refusal(report):
            clones.checkout_at(report.root, report.node)
    workers = listing.live() if live is None else live
    if report.runner == "tmux":  # A login node's readings say nothing of its cluster.
        with _noting_refusal(report):
            capacity.measure(report, request.limits, report.root or paths.home(), workers)
    with _noting_refusal(report):
        backend = request.backend or (DEFAULT_BACKEND.name if request.api_provider else None)
        asked = {provider_of(backend, request.api_provider): backend} if backend else {}
        report.providers = _rooms(leases.holders(workers, files), asked, report.backends, context)
        for room in report.providers:
            if room.provider in asked and room.refusal:
                raise room.refusal.as_error()
    report.clock_epoch = time.time()
    return report


def list_leases(context: Context) -> LeaseList:
    workers = listing.live()
    clones_in_use = {worker.record.worktree.common_dir for worker in workers if worker.record}
    files = [LeaseFiles(common_dir, context.settings.tmux) for common_dir in clones_in_use]
    holders = leases.holders(workers, files)
    in_use = {w.record.provider: w.record.backend for w in workers if w.record}
    return LeaseList(holders, _rooms(holders, in_use, _installed_backends(context), context))


def _find_tools(report: ProbeReport, context: Context) -> None:
    report.tools = {"python": sys.executable, "git": programs.find("git")}
    if git := report.tools["git"]:
        with _noting_refusal(report):
            versions.require_minimum("git", git)
    else:
        report.add(GIT_UNAVAILABLE(f"git was not found on {report.node}", "Install it there."))
    with _noting_refusal(report):
        if report.runner == "slurm":
            from node_agent.system.tools.slurm import Slurm

            report.tools["sbatch"] = None
            report.tools["sbatch"] = Slurm.from_login(context.settings.shell_init).require("sbatch")
        else:
            report.tools["tmux"] = None
            report.tools["tmux"] = tmux = programs.require(context.settings.tmux or "tmux")
            versions.require_minimum("tmux", tmux)


def _find_backends(
    report: ProbeReport, backend: str | None, context: Context, thorough: bool
) -> None:
    shell_init = context.settings.shell_init
    report.backends = _installed_backends(context)
    if thorough:
        report.backends = _installed_backends(context, login.environment(shell_init)["PATH"])
    if backend is None or report.backends.get(backend):
        return
    spec = added_backends.spec_of(backend, context.settings)
    if not (names := spec.programs):
        return
    report.backends[backend] = login.find_program(names, shell_init)
    if report.backends[backend] is None:
        hint = "Install it there, where your login shell or the node's shell_init finds it."
        raise spec.missing(login.not_found(names[0], report.node), hint)


def _installed_backends(context: Context, path: str | None = None) -> dict[str, str | None]:
    specs = added_backends.all_specs(context.settings).values()
    return {spec.name: programs.find_any(spec.programs, path) for spec in specs if spec.programs}


def _look_at_clone(report: ProbeReport, repo: Repo, context: Context) -> list[LeaseFiles]:
    files = []
    report.root, report.base_branch = context.path(repo.root), repo.base_branch
    with _noting_refusal(report):
        clone = clones.open_clone(repo, context)
        files.append(LeaseFiles(clone.common_dir, context.settings.tmux))
        if repo.git_source == "origin":
            report.base_sha = base.fetch(clone, repo, context)
    return files


def _rooms(
    holders: Sequence[LeaseHolder],
    wanted: dict[str, str],
    installed: dict[str, str | None],
    context: Context,
) -> list[ProviderRoom]:
    """Return each provider's free leases. `wanted` adds providers, each with its backend."""
    names = durable.list_directory(config.node_config_dir(context.settings))
    with_keys = [
        name.removesuffix(_PROVIDER_SUFFIX)
        for name in sorted(names)
        if name.endswith(_PROVIDER_SUFFIX) and not name.startswith(".")
    ]
    logins = [backend for backend, program in installed.items() if program]
    backends = {
        **dict.fromkeys(with_keys, next(iter(wanted.values()), DEFAULT_BACKEND.name)),
        **{provider_of(backend, None): backend for backend in [*logins, harness.CUSTOM]},
        **wanted,
    }
    limits = leases.LeaseLimits(context.settings)
    return [limits.room(holders, provider, backend) for provider, backend in backends.items()]


@contextmanager
def _noting_refusal(report: ProbeReport) -> Iterator[None]:
    try:
        yield
    except OrcaError as error:
        report.add(error)
    except OSError as error:
        report.add(from_os_error(error))
