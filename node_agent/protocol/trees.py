"""What a worker's tree needs besides the base commit: tags, submodules and Git LFS objects."""

from typing import Annotated, Literal

from msgspec import Meta, Struct

from node_agent.protocol.errors import Code, Exit
from node_agent.protocol.frames import Request
from node_agent.protocol.repos import TRANSFER_SECONDS, Repo, Sha

TREE_INCOMPLETE = Code(
    "TREE_INCOMPLETE",
    Exit.PRECONDITION,
    "Tags, submodules or Git LFS objects have yet to be sent from the PM.",
)
LFS_MISSING = Code(
    "LFS_MISSING", Exit.PRECONDITION, "The repository uses Git LFS, and the node has no git-lfs."
)
FILTER_FAILED = Code(
    "FILTER_FAILED", Exit.PRECONDITION, "A git filter could not write the worktree's files."
)

LfsOid = Annotated[str, Meta(pattern=r"^[0-9a-f]{64}\Z")]
Part = Literal["commits", "tags", "submodule", "lfs"]


class CopiedFile(Struct):
    """An untracked file of the PM's checkout, such as `.env`. Treat `data` as a secret."""

    path: str
    mode: int
    data: bytes


class PmCheckout(Struct, kw_only=True):
    """How the PM's checkout is set up, so that the node can match it or name the difference."""

    # One line for each tag: its object's SHA, a space, and its full ref.
    tags: bytes = b""
    # The git settings that affect a checkout. They hold no credentials.
    config: dict[str, str] = {}
    # The names of the filters that are configured.
    filters: list[str] = []
    # The ref that origin/HEAD points to.
    origin_head: str | None = None
    is_shallow: bool = False
    # Warnings about work on the PM that is not in the base commit.
    left_out: list[str] = []
    # By `Want.key`, the wants that the PM has dealt with: why it failed, or "" if it did not.
    answers: dict[str, str] = {}


class MissingPart(Struct):
    """Something that the node lacks. `submodule` is a chain of names, empty for the repository."""

    part: Part
    submodule: list[str]
    # The git objects of tags, or LFS objects. A submodule's commit follows from the base.
    objects: list[Sha] = []
    # Commits whose history the PM need not send.
    have: list[Sha] = []

    @property
    def key(self) -> str:
        return "\n".join([self.part, *self.submodule])


class ReceiveObjects(Request[None], tag="repos.receive_objects", kw_only=True):
    """Receive git objects in a bundle of `size` bytes, which follows as Data frames."""

    repo: Repo
    size: int
    submodule: list[str] = []
    # For a submodule: its commit, the tags in its history, and where a shallow history ends.
    commit: Sha | None = None
    tags: bytes = b""
    shallow: list[Sha] = []

    def deadline_seconds(self) -> float:
        return TRANSFER_SECONDS


class ReceiveLfs(Request[None], tag="repos.receive_lfs", kw_only=True):
    """Receive Git LFS objects, which follow as Data frames in the order of `sizes`."""

    repo: Repo
    submodule: list[str]
    sizes: list[tuple[LfsOid, int]]

    def deadline_seconds(self) -> float:
        return TRANSFER_SECONDS
