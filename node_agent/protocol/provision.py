"""Setting a node up, and reading and changing its own config."""

from typing import Any, Literal

from msgspec import Struct

from node_agent.protocol.frames import Request
from node_agent.protocol.repos import TRANSFER_SECONDS, GitSource, Repo, Sha
from node_agent.protocol.trees import PmCheckout

PolicyOutcome = Literal["built_in", "copied", "replaced", "same", "kept"]


class Prepared(Struct):
    changed: bool
    policy: PolicyOutcome
    runner: str = "tmux"
    has_sbatch: bool = False


class Prepare(Request[Prepared], tag="provision.prepare"):
    """Check the runner, store the node's name, and copy the PM's policy file if it has none."""

    policy: bytes | None = None
    replace_policy: bool = False


class PlacedClone(Struct):
    """`root` is spelt as it was asked for. `unreachable` says why origin cannot be used."""

    root: str
    exists: bool
    changed: bool
    git_source: GitSource
    unreachable: str | None = None


class PlaceClone(Request[PlacedClone], tag="provision.place_clone"):
    """Choose the first of `roots` that is this repository's clone, or is free to become it.

    A clone with another origin is accepted if it has one of `first_commits`: it is a mirror's.
    """

    key: str
    roots: list[str]
    origin_url: str | None
    base_branch: str
    git_source: GitSource
    sha256: bool = False
    may_create: bool = True
    first_commits: list[Sha] = []

    def deadline_seconds(self) -> float:
        return 2 * TRANSFER_SECONDS


class FinishClone(Request[bool], tag="provision.finish_clone"):
    """Check the base out in a new clone, and set git's author to `author` if it has none.

    The reply says whether anything changed.
    """

    repo: Repo
    author: tuple[str, str] | None = None
    pm_checkout: PmCheckout | None = None

    def deadline_seconds(self) -> float:
        return TRANSFER_SECONDS


class Setting(Struct):
    """`file` is on `node` where that is set, and otherwise on the machine that asked."""

    key: str
    value: Any
    file: str
    node: str | None = None
    changed: bool = False


class GetSetting(Request[Setting], tag="config.get"):
    read_only = True

    key: str = ""
    # The PM's value of the variable that overrides `concurrency.worker_memory_bytes`.
    memory_budget: str | None = None


class GetFallbacks(Request[dict[str, Any]], tag="config.fallbacks"):
    """Get what the node uses for those keys of its entry whose defaults depend on the machine."""

    read_only = True


class SetSetting(Request[Setting], tag="config.put"):
    key: str
    value: str
