"""How the PM describes a repository to a node, and what can be wrong with the node's clone."""

import re
from typing import Annotated, Literal

from msgspec import Meta, Struct

from node_agent.protocol.errors import Code, Exit
from node_agent.protocol.frames import Request

GIT_UNAVAILABLE = Code(
    "REMOTE_NODE_GIT_UNAVAILABLE", Exit.PRECONDITION, "git is missing or does not run on the node."
)
ROOT_MISSING = Code(
    "REMOTE_NODE_ROOT_MISSING", Exit.PRECONDITION, "The node has no clone of this repository."
)
ROOT_NOT_GIT = Code(
    "REMOTE_NODE_ROOT_NOT_GIT", Exit.PRECONDITION, "`remote_root` is not the top of a git checkout."
)
WRONG_REPOSITORY = Code(
    "REMOTE_NODE_WRONG_REPOSITORY",
    Exit.PRECONDITION,
    "`remote_root` is a clone of another repository.",
)
GIT_FETCH_FAILED = Code(
    "REMOTE_NODE_GIT_FETCH_FAILED", Exit.PRECONDITION, "The node could not fetch from origin."
)
BASE_MISMATCH = Code(
    "REMOTE_NODE_BASE_MISMATCH",
    Exit.PRECONDITION,
    "The node and the PM see different commits at the tip of the base branch.",
)
BASE_MISSING = Code(
    "BASE_MISSING", Exit.PRECONDITION, "The base commit has yet to be sent from the PM."
)
NO_REPOSITORY = Code("NO_REPOSITORY", Exit.USAGE, "The command needs a git repository on the PM.")
NO_BASE = Code("NO_BASE", Exit.PRECONDITION, "The PM could not find or fetch the base branch.")
BRANCH_EXISTS = Code("BRANCH_EXISTS", Exit.USAGE, "The worker's branch is already on the node.")
NOT_ISOLATED = Code(
    "NOT_ISOLATED",
    Exit.PRECONDITION,
    "The worker's worktree is not at the expected directory, branch or commit.",
)

Sha = Annotated[str, Meta(pattern=r"^[0-9a-f]{40,64}\Z")]
GitSource = Literal["origin", "pm"]

# Long enough for the first copy of a large repository over a slow link.
TRANSFER_SECONDS = 3600


class Repo(Struct, forbid_unknown_fields=True):
    """Where the node keeps the repository `key`, and the commit that the PM sees as its base."""

    key: str
    root: str
    base_branch: str
    base_sha: Sha
    git_source: GitSource = "origin"
    # The commit that `--from` or `--dirty` chose. The PM sends it if the node lacks it.
    chosen_sha: Sha | None = None

    @property
    def start_sha(self) -> str:
        """The commit that a worker starts from."""
        return self.chosen_sha or self.base_sha

    @property
    def base_ref(self) -> str:
        """The base branch, as it is called in the node's clone."""
        return f"{self.git_source}/{self.base_branch}"


class ReceiveBase(Request[None], tag="repos.receive_base"):
    """Take the base commit from a git bundle of `size` bytes, which follows as Data frames."""

    repo: Repo
    size: int

    def deadline_seconds(self) -> float:
        return TRANSFER_SECONDS


def remote_branch(node: str, branch: str) -> str:
    return f"node-{node}/{branch}"


def rescue_ref(node: str, session: str, kind: str, sha: str) -> str:
    """Return a rescue ref's name. It includes the commit, so that no rescue replaces another."""
    return f"refs/orca/rescue/{node}/{session}/{kind}-{sha[:10]}"


def without_credentials(text: str) -> str:
    """Remove passwords and tokens from the URLs in `text`. An ssh URL keeps its user's name."""
    text = re.sub(r"(?i)\b(ssh://[^\s/:@]*):[^\s/]*@", r"\1@", text)
    return re.sub(r"(?i)\b((?:http|ftp)s?://)(?:[^\s/]*@)?([^\s?']*)(?:\?[^\s']*)?", r"\1\2", text)


def origin_key(url: str) -> str:
    """Return `host/path`, the same for every spelling of an origin's URL, or a directory's path."""
    url = re.sub(r"(\.git)?/*\Z", "", without_credentials(url)).rstrip("/")
    found = re.fullmatch(r"[\w+.-]+://(?:[^/]*@)?([^/]*?)(?::\d*)?(/.*)", url) or re.fullmatch(
        r"(?:[^/]*@)?([^/:]+):(.*)", url
    )
    return f"{found[1].lower()}/{found[2].lstrip('/')}" if found else url
