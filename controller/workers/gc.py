"""The PM's part of `gc`: the rescue refs whose commits are merged."""

from controller import config, repository
from controller.link.connection import Connection
from controller.repository.merged import merged_rescue_refs
from node_agent.protocol.landing import DropRescueRefs
from node_agent.system.tools.git import NO_HOOKS


def prune_rescue_refs(connection: Connection, *, execute: bool) -> list[str]:
    """Return this node's merged rescue refs in the current repository, if we are in one.

    With `execute`, delete them, on the node first, since only the PM's copy leads to the node's.
    """
    node, here = connection.endpoint.name, repository.find()
    if here is None:
        return []
    refs = merged_rescue_refs(here.git, node)
    if refs and execute:
        if root := here.project(config.entry(node)).remote_root:
            connection.call(DropRescueRefs(root, refs))
        for ref, sha in refs.items():
            here.git(*NO_HOOKS, "update-ref", "-d", ref, sha)
    return list(refs)
