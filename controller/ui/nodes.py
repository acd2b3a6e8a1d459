"""Draws the headline, and the nodes with their GPUs and quota."""

import time
from collections import Counter

from controller import FleetStatus, Gpu
from controller.tables import overview
from controller.tables.layout import (
    BOLD,
    DIM,
    GREEN,
    PLAIN,
    RED,
    YELLOW,
    Cell,
    Page,
    count,
    duration,
)
from controller.tables.quota import describe_window
from controller.ui import rows as model
from controller.ui.feed import Feed, NodeFeed
from controller.ui.rows import Row
from controller.ui.session_list import SECTION_STYLES
from node_agent.protocol.review import QuotaWindow

_WORRYING_PERCENT = 85
_GAP = 3


def add_headline(page: Page, rows: list[Row], found: FleetStatus) -> None:
    """Count each section, including the jobs that a limit has left out of the list."""
    counts = Counter(row.section for row in rows if not row.is_point)
    for view in found.nodes:
        if view.node not in found.same_as:
            counts.update({model.SECTION_OF_GROUP[group]: n for group, n in view.left_out.items()})
    cells: list[Cell] = [("orca-fleet", BOLD)] if page.width >= 100 or not rows else []
    for section in filter(counts.get, model.SECTIONS):
        is_plural = section == model.NEEDS_YOU and counts[section] > 1
        text = f"{counts[section]:,} {'need you' if is_plural else section.lower()}"
        cells.append((text, SECTION_STYLES.get(section, PLAIN)))
    page.line(*[cell for part in cells for cell in ((" · ", DIM), part)][1:])


def add_summary(page: Page, nodes: list[NodeFeed], most_lines: int) -> None:
    """Add a few words for each node, as many on a line as fit. Those that are down come first."""
    nodes = sorted(nodes, key=lambda node: not (node.view and node.view.error))
    name_width = max((len(node.name) for node in nodes), default=0)
    if len(nodes) <= most_lines:
        for node in nodes:
            page.line((node.name.ljust(name_width), BOLD), *_summary(node, is_brief=False))
        return
    lines: list[list[list[Cell]]] = [[]]
    for node in nodes:
        entry = [(node.name, BOLD), *_summary(node, is_brief=True), (" " * _GAP, PLAIN)]
        if lines[-1] and _width([*lines[-1], entry]) - _GAP > page.width:
            lines.append([])
        lines[-1].append(entry)
    if hidden := sum(map(len, lines[most_lines:])):
        lines = lines[:most_lines]
        while len(lines[-1]) > 1 and _width(lines[-1]) > page.width - len("+100 more (n)"):
            lines[-1].pop()
            hidden += 1
        lines[-1].append([(f"+{hidden} more (n)", DIM)])
    for line in lines:
        page.line(*[cell for entry in line for cell in entry])


def add_details(page: Page, feed: Feed, found: FleetStatus) -> None:
    """Add all that is known of the nodes: what `status` shows, with remedies and quota."""
    for view in found.nodes:
        if view.error:
            overview.add_failures(page, FleetStatus([view]))
            page.wrapped([("  ", PLAIN)], view.error.hint, DIM)
    if awaited := [node.name for node in feed.nodes.values() if node.view is None]:
        page.wrapped([], f"Asking {', '.join(awaited)}…", DIM)
    overview.add_machines(page, found)
    quotas = [
        [(used.node, BOLD), (used.backend or "", PLAIN), (describe_window(window), _alarm(window))]
        for node in feed.nodes.values()
        for used in node.quotas
        for window in used.quota_windows
    ]
    if quotas:
        page.gap()
        page.table(("NODE", "AGENT", "QUOTA USED"), quotas)


def add_advice(page: Page, feed: Feed) -> None:
    """Say why the list is empty, and what to do about it."""
    nodes = list(feed.nodes.values())
    page.line()
    if feed.error:
        page.wrapped([], feed.error.message, RED)
        page.wrapped([], feed.error.hint)
    elif not feed.has_read_config or any(node.view is None for node in nodes):
        page.wrapped([], f"Asking {count(len(nodes), 'node')}…" if nodes else "", DIM)
    elif not nodes:
        page.wrapped([], "There are no nodes yet. Add one, and it will show here:")
        _add_example(page, "orca-ctl provision -n HOST", "any machine that you reach by ssh")
        _add_example(page, "orca-ctl provision -n local", "this machine")
    elif all(node.view and node.view.error for node in nodes):
        page.wrapped([], "No node answers. Press n to see why, or run:")
        _add_example(page, "orca-ctl doctor", "finds what is wrong, and gives the fix")
    else:
        page.wrapped([], "There is no work yet. Start some, and it will show here:")
        _add_example(page, 'orca-ctl spawn fix "Fix the parser"', "a coding agent")
        _add_example(page, "orca-ctl launch train --gpus 1 -- python train.py", "a long job")


def _add_example(page: Page, command: str, meaning: str) -> None:
    page.gap()
    page.line((f"  {command}", BOLD), (f"   # {meaning}", DIM))


def _summary(node: NodeFeed, *, is_brief: bool) -> list[Cell]:
    view = node.view
    if view is None:
        return [(" asking…", DIM)]
    if view.error or view.machine is None:
        cells = [(f" {view.status.upper()}", RED)]
        if view.error and not is_brief:
            seen = view.last_seen_at and f" for {duration(time.time() - view.last_seen_at)}"
            reason = view.error.message.removeprefix(f"{node.name}: ")
            cells.append((f"{seen or ''}: {reason}", PLAIN))
        return cells
    machine = view.machine
    if machine.runner == "slurm":  # A login node's readings say nothing of where jobs run.
        return [(" Slurm", DIM)]
    cells = []
    gap = " " if is_brief else "  "
    if machine.gpus_error:
        cells.append((f"{gap}GPUs unknown", YELLOW))
    elif machine.gpus:
        free = sum(gpu.free for gpu in machine.gpus)
        cells += [(gap + "GPUs " * (not is_brief), DIM), *map(_gpu_mark, machine.gpus)]
        cells.append((f" {free} free", GREEN if free else PLAIN))
    for used in node.quotas:
        if current := list(filter(_is_current, used.quota_windows)):
            fullest = max(current, key=lambda window: window.used_percent)
            text = f"{fullest.used_percent:.0f}%" if is_brief else describe_window(fullest)
            label = "quota" if is_brief else f"{used.backend} quota"
            cells += [(f"{gap}{label} ", DIM), (text, _alarm(fullest))]
    if is_brief and cells:
        return cells
    load_style = YELLOW if machine.load[0] > machine.cores else PLAIN
    return [(" load ", DIM), (f"{machine.load[0]:.1f}/{machine.cores}", load_style), *cells]


def _gpu_mark(gpu: Gpu) -> Cell:
    return ("x", RED) if gpu.problem else ("□", GREEN) if gpu.free else ("■", PLAIN)


def _is_current(window: QuotaWindow) -> bool:
    return window.resets_at is None or window.resets_at > time.time()


def _alarm(window: QuotaWindow) -> str:
    return YELLOW if window.used_percent >= _WORRYING_PERCENT and _is_current(window) else PLAIN


def _width(entries: list[list[Cell]]) -> int:
    return sum(len(text) for entry in entries for text, _ in entry)
