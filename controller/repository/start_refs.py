"""The refs that keep a worker's first commit on the PM, where `--from` or `--dirty` chose it.

No branch holds a snapshot, and the user may rebase their own branch while the worker lives.
"""

from collections.abc import Iterator
from contextlib import contextmanager, suppress

from node_agent.protocol.errors import Exit, OrcaError
from node_agent.system.tools.git import NO_HOOKS, Git


@contextmanager
def kept(git: Git, node: str, session: str, sha: str) -> Iterator[None]:
    """Keep `sha` for a spawn that is being sent, and let it go if the spawn is refused."""
    # The name holds the commit, because an earlier try with another snapshot may have got through.
    ref = f"{_prefix(node, session)}/{sha[:10]}"
    is_new = git.commit(ref) is None
    git.keep(ref, sha)
    try:
        yield
    except OrcaError as error:
        if is_new and error.exit_code != Exit.UNCERTAIN:
            with suppress(OrcaError):
                git(*NO_HOOKS, "update-ref", "-d", ref)
        raise


def remove(git: Git, node: str, session: str) -> None:
    """Delete the refs of a worker that has been cleaned up."""
    for ref in git.refs_in(_prefix(node, session), "%(refname)"):
        git(*NO_HOOKS, "update-ref", "-d", ref)


def _prefix(node: str, session: str) -> str:
    return f"refs/orca/start/{node}/{session}"
