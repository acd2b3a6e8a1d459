"""The whole of `status`: a headline, the jobs, and the machines with their GPUs."""

import time

from controller.fleet.survey import FleetStatus, NodeView
from controller.tables import jobs
from controller.tables.layout import (
    BOLD,
    DIM,
    GREEN,
    PLAIN,
    RED,
    YELLOW,
    Cell,
    Page,
    duration,
    size,
)
from node_agent.protocol.jobs import Gpu
from node_agent.protocol.status import Machine

_MOST_OVERLAPS = 5


def draw(page: Page, found: FleetStatus, *, awaited: list[str] | None = None) -> None:
    """Draw the overview. `awaited` are the nodes that have not answered yet."""
    ranked = jobs.ranked(found.jobs)
    parts = jobs.headline(found.counts())
    if awaited:
        parts.append((f"asking {', '.join(awaited)}", DIM))
    page.line(*[cell for part in parts for cell in ((", ", DIM), part)][1:])
    add_failures(page, found)
    if ranked:
        page.gap()
        jobs.add_table(page, ranked, with_nodes=len(found.nodes) + len(awaited or []) > 1)
    warnings = jobs.overlap_warnings(found.jobs)
    for warning in warnings[:_MOST_OVERLAPS]:
        page.wrapped([("warning: ", YELLOW)], warning)
    if more_overlaps := len(warnings[_MOST_OVERLAPS:]):
        page.wrapped([], f"{more_overlaps} more overlaps: see `orca-ctl status SESSION`.", DIM)
    if cut := [view.node for view in found.nodes if view.more_jobs]:
        more = f"Older jobs on {', '.join(cut)} are left out: add --all, or name one."
        page.wrapped([], more, DIM)
    add_machines(page, found)


def add_machines(page: Page, found: FleetStatus) -> None:
    machines = [view.machine for view in found.nodes if view.machine]
    if machines:
        page.gap()
        header = ("NODE", "LOAD/CORES", "FREE MEMORY", "FREE DISK", "FREE GPUS", "")
        page.table(header, [_machine(each, found.same_as.get(each.node)) for each in machines])
    own = [machine for machine in machines if machine.node not in found.same_as]
    if rows := [_gpu(machine, gpu) for machine in own for gpu in machine.gpus or []]:
        page.gap()
        page.table(("GPU", "MODEL", "MEMORY", "BUSY", "HELD BY"), rows, spill=len(rows))


def add_failures(page: Page, found: FleetStatus) -> None:
    for view in found.nodes:
        if view.error:
            reason = view.error.message.removeprefix(f"{view.node}: ")
            page.wrapped([(_failure(view), RED), (": ", PLAIN)], reason)


def _failure(view: NodeView) -> str:
    seen = view.last_seen_at and f" (last seen {duration(time.time() - view.last_seen_at)} ago)"
    return (
        f"{view.node} {'is unreachable' if view.status == 'unreachable' else 'failed'}{seen or ''}"
    )


def _machine(machine: Machine, same_as: str | None) -> list[Cell]:
    gpus = machine.gpus or []
    free = sum(gpu.free for gpu in gpus)
    gpus_cell = f"{free} of {len(gpus)}" if gpus else "", GREEN if free else PLAIN
    login = "a login node: jobs go to Slurm" if machine.runner == "slurm" else ""
    return [
        (machine.node, BOLD),
        (f"{machine.load[0]:.1f}/{machine.cores}", _warn(machine.load[0] > machine.cores)),
        _share(machine.memory_available_bytes, machine.memory_total_bytes),
        _share(machine.disk_free_bytes, machine.disk_total_bytes),
        ("unknown", YELLOW) if machine.gpus_error else gpus_cell,
        (f"same machine as {same_as}" if same_as else machine.gpus_error or login, DIM),
    ]


def _gpu(machine: Machine, gpu: Gpu) -> list[Cell]:
    used, total = (
        "?" if mib is None else f"{mib / 1024:.0f}"
        for mib in (gpu.memory_used_mib, gpu.memory_total_mib)
    )
    return [
        (f"{machine.node}:{gpu.index}", BOLD),
        (gpu.name.removeprefix("NVIDIA ").removeprefix("GeForce "), PLAIN),
        (f"{used}/{total}G", PLAIN),
        ("?" if gpu.utilization_percent is None else f"{gpu.utilization_percent}%", PLAIN),
        ("free", GREEN) if gpu.free else (gpu.held_by(), PLAIN),
    ]


def _share(free: int, total: int) -> Cell:
    return f"{size(free)} ({free / (total or 1):.0%})", _warn(free < total * 0.05)


def _warn(is_worrying: bool) -> str:
    return YELLOW if is_worrying else PLAIN
