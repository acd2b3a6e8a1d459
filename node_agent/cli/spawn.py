"""`orca-node spawn`. It is authorised by a receipt in a file, or by the agent that runs it."""

import os
from typing import Any

from node_agent.cli import receipt_file
from node_agent.cli.person import call
from node_agent.protocol import dispatch, identity
from node_agent.protocol.errors import USAGE
from node_agent.protocol.options import from_arguments
from node_agent.protocol.repos import ROOT_NOT_GIT, Repo, origin_key, remote_branch
from node_agent.protocol.spawn_options import SpawnOptions
from node_agent.system import tasks
from node_agent.system.process import harness
from node_agent.system.tools import default_branch
from node_agent.system.tools.git import Git, find_checkout
from node_agent.workers.admission import receipts
from node_agent.workers.repos import clones


def spawn(
    session: str,
    prompt_file: str | None,
    project: str,
    base_branch: str | None,
    receipt: str | None,
    pm_harness: str | None,
    **given: Any,
) -> dispatch.Spawned:
    options = from_arguments(SpawnOptions, given)
    if not options.backend:
        raise USAGE("Missing option '--worker-backend'.", "See `orca-node spawn --help`.")
    options.backend = harness.canonical(options.backend)
    options.branch = options.branch or session
    options.prompt = tasks.given(given["prompt"], prompt_file)
    presented = None if receipt is None else receipt_file.read(receipt)
    node = None if presented is None else receipts.parse(presented).node
    # The dispatch scripts give both branches as they are named on the node.
    if node:
        options.branch = options.branch.removeprefix(remote_branch(node, ""))
    repo = _repo(os.path.abspath(project), base_branch and base_branch.removeprefix("origin/"))
    repo.chosen_sha = _chosen_commit(repo, options)
    request = dispatch.Spawn(
        operation_id=os.urandom(12).hex(),
        spawn_id=identity.spawn_id(repo.key, session, options),
        session=session,
        options=options,
        repo=repo,
        base_fetched=True,
        receipt=presented,
        pm_harness=pm_harness,
        memory_budget=os.environ.get(dispatch.MEMORY_BUDGET_VARIABLE),
    )
    if receipt is None or presented is None:
        return call(request)
    with receipt_file.marking_consumed(receipt, presented):
        return call(request, node)


def _chosen_commit(repo: Repo, options: SpawnOptions) -> str | None:
    if options.dirty:
        raise USAGE("only orca-ctl can take --dirty", "Commit the files, and use --from HEAD.")
    if options.start_from is None:
        return None
    if sha := Git(repo.root).commit(options.start_from):
        return sha
    raise USAGE(f"{repo.root} has no commit {options.start_from!r}", "Name a branch or a commit.")


def _repo(directory: str, base_branch: str | None) -> Repo:
    clone = find_checkout(directory)
    if url := clone.git.origin_url():
        base_branch = base_branch or default_branch.ask_origin(clone)
        return Repo(origin_key(url), clone.root, base_branch, clone.fetch(base_branch))
    base_branch = base_branch or clone.git.ask("symbolic-ref", "-q", "--short", "HEAD") or "main"
    keys, sent = clones.served(clone), clone.git.commit(f"pm/{base_branch}")
    if not (keys and sent):
        raise ROOT_NOT_GIT(
            f"{clone.root} has no origin, and no {base_branch} from a PM",
            "Add an origin, or run `orca-ctl provision` in the PM's repository.",
        )
    return Repo(keys[0], clone.root, base_branch, sent, "pm")
