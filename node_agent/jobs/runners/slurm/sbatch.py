"""Submitting to Slurm when a reply may be lost, and cancelling only what we submitted.

Slurm deduplicates nothing. So each submission has a name of its own by which it is found again,
and its script must claim its start, in case it was accepted twice.
"""

import os
import re
import shlex
from typing import NamedTuple

from node_agent.jobs.runners.slurm import arrays, listing
from node_agent.protocol.errors import TOOL_FAILED, OrcaError
from node_agent.protocol.jobs import LAUNCH_UNCERTAIN
from node_agent.protocol.slurm import SLURM_REFUSED, SLURM_UNREACHABLE
from node_agent.system.store import cluster
from node_agent.system.tools.slurm import Slurm


class Order(NamedTuple):
    """One submission. `directory` is ours alone, and gets Slurm's own output."""

    name: str
    directory: str
    # What the compute node runs.
    argv: list[str]
    arguments: list[str]
    # None for a job that is no array.
    tasks: list[int] | None = None


class Accepted(NamedTuple):
    slurm_id: str
    # A reply was lost, so Slurm may hold another job of the same name.
    may_have_twin: bool


def new_name(session: str) -> str:
    return f"{session}{listing.NAME_MARK}{os.urandom(6).hex()}"


def output_path(directory: str, slurm_id: str, task: int | str | None) -> str:
    return f"{directory}/{slurm_id}{'' if task is None else f'_{task}'}.out"


def submit(slurm: Slurm, order: Order, *, was_tried: bool) -> Accepted:
    """Have Slurm accept the order. `was_tried` means that an earlier try may have succeeded.

    After LAUNCH_UNCERTAIN, Slurm may have the job. After any other error it will not run it.
    """
    if not was_tried:
        try:
            return Accepted(_send(slurm, order), may_have_twin=False)
        except OrcaError as failure:
            if SLURM_REFUSED.matches(failure):
                return _unless_accepted_anyway(slurm, order, failure)
            if not failure.details.get("may_have_acted"):
                raise
    try:
        return Accepted(_find(slurm, order.name) or _send(slurm, order), may_have_twin=True)
    except OrcaError as failure:
        if SLURM_REFUSED.matches(failure):
            raise
        session = order.name.partition(listing.NAME_MARK)[0]
        raise LAUNCH_UNCERTAIN(
            f"Slurm may or may not have accepted {session}. {failure.message}",
            f"It runs only once. Repeat the same command, or look with: orca-ctl status {session}",
        ) from None


def cancel_all(slurm: Slurm, name: str, *, only_pending: bool) -> None:
    """Cancel the jobs of this name, with all their tasks."""
    _scancel(slurm, ["--me", f"--name={name}", *["--state=PENDING"] * only_pending])


def cancel(slurm: Slurm, name: str, slurm_id: str, tasks: list[int] | None) -> None:
    """Cancel a job, or some tasks of an array, unless its id has passed to a job of another name.

    scancel's own `--name` cannot check that: with any filter, it cancels a whole pending array.
    """
    if slurm_id in _find_all(slurm, name, "all"):
        _scancel(slurm, [f"{slurm_id}_[{arrays.format_tasks(tasks)}]" if tasks else slurm_id])


def _scancel(slurm: Slurm, arguments: list[str]) -> None:
    done = slurm.run("scancel", arguments)
    if done.exit_code and not re.search("Invalid job id|already", done.stderr_text):
        raise TOOL_FAILED(f"scancel failed: {done.stderr_text}", "Try it on the login node.")


def _unless_accepted_anyway(slurm: Slurm, order: Order, refusal: OrcaError) -> Accepted:
    """sbatch, or a site's wrapper, can fail after the job was accepted, in any words."""
    try:
        if slurm_id := _find(slurm, order.name, "PENDING,RUNNING,CONFIGURING"):
            return Accepted(slurm_id, may_have_twin=False)
    except OrcaError:
        pass  # If it was accepted, it finds nothing to claim.
    raise refusal


def _send(slurm: Slurm, order: Order) -> str:
    pattern = order.directory.replace("%", "%%")
    is_array = order.tasks is not None
    ours = [
        "--parsable",
        f"--job-name={order.name}",
        f"--chdir={order.directory}",
        f"--output={output_path(pattern, *(('%A', '%a') if is_array else ('%j', None)))}",
        "--open-mode=append",
        *[f"--array={arrays.format_tasks(order.tasks or [])}"] * is_array,
    ]
    script = (
        "#!/bin/sh\n"
        f"export {cluster.VARIABLE}={shlex.quote(cluster.name() or '')}\n"
        f"exec {shlex.join(order.argv)}\n"
    )
    # `--parsable` comes twice, since an option that lacks its value would swallow the first.
    done = slurm.run("sbatch", [*order.arguments, "--parsable", *ours], stdin=script)
    if done.exit_code:
        raise SLURM_REFUSED(done.stderr_text, "Change the request, or the node's slurm settings.")
    if reply := re.search(r"^(?:Submitted batch job )?(\d+)(;.*)?$", done.text, re.MULTILINE):
        return reply[1]
    raise SLURM_UNREACHABLE("sbatch gave no job id", may_have_acted=True)


def _find(slurm: Slurm, name: str, states: str = "all") -> str | None:
    return next(iter(_find_all(slurm, name, states)), None)


def _find_all(slurm: Slurm, name: str, states: str) -> list[str]:
    filters = ["--me", "--all", f"--states={states}", f"--name={name}"]
    listed = slurm.ask("squeue", [*filters, "--noheader", "--format=%F %T"])
    rows = [line.split() for line in listed.splitlines()]
    # A refusal can leave a record as FAILED.
    return [row[0] for row in rows if len(row) == 2 and row[1] != "FAILED"]
