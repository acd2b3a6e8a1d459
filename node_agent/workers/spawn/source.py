"""The clone from which a spawn makes its worktree."""

from node_agent.protocol.dispatch import Spawn
from node_agent.system.context import Context
from node_agent.workers.repos import clones
from node_agent.workers.repos.login_git import LoginGit


class CloneSource:
    """Steps that run in one process share this, so that they start at most one login shell."""

    def __init__(self, request: Spawn, context: Context) -> None:
        self.clone = clones.open_clone(request.repo, context)
        self.login_git = LoginGit(context, request.options.remote_env)
