"""The node's side of `provision`. Every step finds out first whether it has anything to do."""

from node_agent.protocol.provision import (
    FinishClone,
    PlaceClone,
    Placed,
    PolicyOutcome,
    Prepare,
    Prepared,
)
from node_agent.system import config, durable, policy, programs
from node_agent.system.context import Context
from node_agent.workers import names, orca_app
from node_agent.workers.repos import base, clones, cloning


def prepare(request: Prepare, context: Context) -> Prepared:
    programs.require(context.settings.tmux or "tmux")
    renamed = names.remember(context.settings.name)
    outcome = _take_policy(request, f"{config.node_config_dir(context.settings)}/{policy.FILE}")
    return Prepared(renamed or outcome in ("copied", "replaced"), outcome)


def place_clone(request: PlaceClone, context: Context) -> Placed:
    return cloning.place(request, context)


def finish_clone(request: FinishClone, context: Context) -> bool:
    clone = clones.open_clone(request.repo, context)
    if request.repo.git_source == "pm":
        base.require_base(clone, request.repo, context)
    filled = cloning.check_out(clone, request.repo)
    orca_app.register(clone.root, context)
    if request.author and cloning.lend_author(clone, *request.author):
        context.peer.note(f"git had no author; commits in {clone.root} are by {request.author[0]}")
        return True
    return filled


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
