"""The node's side of `provision`. Every step finds out first whether it has anything to do."""

from node_agent.protocol.config import suggest_slurm
from node_agent.protocol.errors import OrcaError
from node_agent.protocol.provision import (
    FinishClone,
    PlaceClone,
    PlacedClone,
    PolicyOutcome,
    Prepare,
    Prepared,
)
from node_agent.system import config
from node_agent.system.config import policy
from node_agent.system.context import Context
from node_agent.system.process import login, programs
from node_agent.system.store import durable
from node_agent.system.tools import versions
from node_agent.workers import orca_app
from node_agent.workers.admission import names
from node_agent.workers.repos import base, clones, cloning


def prepare(request: Prepare, context: Context) -> Prepared:
    has_sbatch = programs.find("sbatch", _learn_login(context)) is not None
    runner = config.node_config(context.settings).runner
    if runner == "tmux":
        _require_tmux(context, has_sbatch)
    renamed = names.remember(context.settings.name)
    outcome = _take_policy(request, f"{config.node_config_dir(context.settings)}/{policy.FILE}")
    return Prepared(renamed or outcome in ("copied", "replaced"), outcome, runner, has_sbatch)


def place_clone(request: PlaceClone, context: Context) -> PlacedClone:
    if git := programs.find("git"):
        versions.require_minimum("git", git)
    return cloning.place(request, context)


def finish_clone(request: FinishClone, context: Context) -> bool:
    clone = clones.open_clone(request.repo, context)
    if request.repo.git_source == "pm":
        base.require_base(clone, request.repo, context)
    filled = cloning.check_out(clone, request.repo)
    filled |= cloning.populate(clone, request.repo, request.pm_checkout, context)
    orca_app.register(clone.root, context)
    if request.author and cloning.lend_author(clone, *request.author):
        context.peer.note(f"git had no author; commits in {clone.root} are by {request.author[0]}")
        return True
    return filled


def _require_tmux(context: Context, has_sbatch: bool) -> None:
    try:
        versions.require_minimum("tmux", programs.require(context.settings.tmux or "tmux"))
    except OrcaError as error:
        if has_sbatch:
            error.hint += f"\n{suggest_slurm(context.settings.name)}"
        raise


def _learn_login(context: Context) -> str:
    """Store and return the login's PATH, so that later calls need no shell to find programs."""
    try:
        found = login.fresh(context.settings.shell_init, refresh=True)
    except OrcaError as error:  # Files and patches need no login.
        context.peer.note(f"warning: no job can start: {error.message}\nhint: {error.hint}")
        return ""
    for message, hint in login.notices(found):
        context.peer.note(f"warning: {message}\nhint: {hint}")
    path = found.variables.get("PATH", "")
    working = {name: versions.first_usable(name, path) for name in versions.TOOLS}
    programs.remember(path, {name: program for name, program in working.items() if program})
    return path


def _take_policy(request: Prepare, path: str) -> PolicyOutcome:
    try:
        with open(path, "rb") as file:
            ours = file.read()
    except FileNotFoundError:
        ours = None
    if ours == request.policy:
        return "built_in" if ours is None else "same"
    if request.policy is None or (ours is not None and not request.replace_policy):
        return "kept"
    if ours is not None:
        durable.write_file(f"{path}.previous", ours)
    durable.write_file(path, request.policy)
    return "copied" if ours is None else "replaced"
