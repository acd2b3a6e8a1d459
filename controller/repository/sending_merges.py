"""Sending a worker's node a commit of the PM's, with its LFS objects and submodule commits."""

import os

from controller import config
from controller.link.connection import Connection
from controller.repository import Repository, pm_checkout
from controller.repository.supplier import Supplier
from node_agent.protocol.delivery import Work
from node_agent.protocol.errors import OrcaError
from node_agent.protocol.landing import Stage
from node_agent.protocol.repos import BASE_MISSING, Repo
from node_agent.protocol.trees import ReceiveObjects
from node_agent.system.tools import git_bundle


def send_merge(
    connection: Connection, here: Repository, work: Work, target: str, ref: str
) -> list[str]:
    """Send the commit at `ref`, which has `target` in its history. Return the node's warnings."""
    source = here.project(config.entry(connection.endpoint.name)).git_source
    repo = Repo(here.key, work.clone, "the merge", here.git("rev-parse", "--verify", ref), source)
    described = pm_checkout.describe(here)
    request = Stage(session=work.session, repo=repo, target=target, pm_checkout=described)

    def stage() -> list[str]:
        try:
            return connection.call(request)
        except OrcaError as error:
            if not BASE_MISSING.matches(error):
                raise
            with git_bundle.scratch_path(here) as path:
                if git_bundle.create(here.git, path, [ref], error.details["have"]):
                    receive = ReceiveObjects(repo=repo, size=os.path.getsize(path))
                    connection.call(receive, upload=git_bundle.frames(path))
        return connection.call(request)

    supplied = request.to_supply(sandboxed=work.sandboxed)
    return Supplier(connection, here, supplied).until_complete(described, stage)
