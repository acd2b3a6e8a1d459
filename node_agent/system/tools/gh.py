"""A branch's pull request, through GitHub's command line. Any trouble with that is "unknown"."""

import os
from collections.abc import Collection
from datetime import datetime
from typing import Literal

import msgspec

from node_agent.protocol.delivery import PullRequest, PullRequestState
from node_agent.protocol.errors import TOOL_FAILED, OrcaError
from node_agent.protocol.repos import Sha, origin_key, without_credentials
from node_agent.system.process import login, programs
from node_agent.system.tools.git import Git

_SECONDS = 20
_NEEDS_LOGIN = 4
_UNATTENDED = {"GH_PROMPT_DISABLED": "1", "GH_NO_UPDATE_NOTIFIER": "1", "NO_COLOR": "1"}
# These would point gh at another repository, or make it decorate its JSON.
_MISLEADING = ("GH_REPO", "GH_FORCE_TTY", "CLICOLOR_FORCE", "GIT_DIR", "GIT_WORK_TREE")
_STATES: dict[str, PullRequestState] = {"OPEN": "open", "MERGED": "merged", "CLOSED": "closed"}


class _Owner(msgspec.Struct):
    login: str = ""


class _Listed(msgspec.Struct, rename="camel"):
    number: int
    state: Literal["OPEN", "MERGED", "CLOSED"]
    url: str | None = None
    head_ref_oid: Sha | None = None
    is_cross_repository: bool = False
    head_repository_owner: _Owner | None = None
    created_at: datetime | None = None


class _Parent(msgspec.Struct):
    name: str
    owner: _Owner


class _Viewed(msgspec.Struct):
    url: str
    parent: _Parent | None = None


def pull_request(root: str, branch: str, commits: Collection[str], since: float) -> PullRequest:
    """Find the pull request of the worker that began at `since` and made `commits`.

    An open one is preferred.

    `root` is a checkout, or its git directory.
    """
    try:
        owner = _origin_owner(root)
        ours = [p for p in _list(root, branch) if _is_ours(p, owner, commits, since)]
        # In a fork's clone that has no `upstream` remote, gh lists only the fork's own.
        if not ours and owner and commits and (parent := _parent_url(root)):
            listed = _list(root, branch, "--repo", parent)
            from_forks = (found for found in listed if found.is_cross_repository)
            ours = [found for found in from_forks if _is_ours(found, owner, commits, since)]
    except OrcaError as error:
        return PullRequest("unknown", problem=error.message)
    except (OSError, ValueError) as error:
        return PullRequest("unknown", problem=f"gh gave no usable answer: {error}")
    if not ours:
        return PullRequest("none")
    best = max(ours, key=lambda found: (found.state == "OPEN", found.number))
    return PullRequest(_STATES[best.state], best.number, best.url, best.head_ref_oid)


def _is_ours(found: _Listed, owner: str | None, commits: Collection[str], since: float) -> bool:
    # --head also matches other people's forks.
    head_owner = (found.head_repository_owner or _Owner()).login.lower()
    if found.is_cross_repository and head_owner != owner:
        return False
    # An earlier worker may have had a branch of the same name.
    is_recent = found.created_at is not None and found.created_at.timestamp() >= since
    return found.state == "OPEN" or found.head_ref_oid in commits or is_recent


def _origin_owner(root: str) -> str | None:
    """Return the account that the worker's pushes go to, or None if origin is on no forge."""
    git = Git(root, env=_explicit_git_dir(root))
    url = git.ask("config", "remote.origin.pushurl") or git.ask("config", "remote.origin.url") or ""
    is_remote = ":" in url.partition("/")[0]
    parts = origin_key(url).lower().split("/")
    return parts[-2] if is_remote and parts[0] and len(parts) > 2 else None


def _parent_url(root: str) -> str | None:
    viewed = msgspec.json.decode(_ask(root, "repo", "view", "--json", "url,parent"), type=_Viewed)
    forge = viewed.url.rsplit("/", 2)[0]
    return f"{forge}/{viewed.parent.owner.login}/{viewed.parent.name}" if viewed.parent else None


def _list(root: str, branch: str, *options: str) -> list[_Listed]:
    fields = ",".join(_Listed.__struct_encode_fields__)
    answer = _ask(
        root, "pr", "list", *options, "--head", branch, "--state", "all", "--json", fields
    )
    return msgspec.json.decode(answer, type=list[_Listed])


def _explicit_git_dir(root: str) -> dict[str, str]:
    """Return the environment that names `root` as the git directory, if it is one.

    With safe.bareRepository=explicit, git does not find a git directory from inside it.
    """
    return {} if os.path.lexists(f"{root}/.git") else {"GIT_DIR": root}


def _ask(root: str, *arguments: str) -> bytes:
    argv = [programs.require("gh"), *arguments]

    def run(inherited: dict[str, str]) -> programs.Finished:
        env = {name: value for name, value in inherited.items() if name not in _MISLEADING}
        env |= {**_UNATTENDED, "PATH": programs.widened_path(env.get("PATH", os.defpath))}
        env |= _explicit_git_dir(root)
        return programs.run(argv, timeout=_SECONDS, env=env, cwd=root)

    done = run(dict(os.environ))
    # GH_TOKEN is often set by a profile, which a connection does not read.
    if done.exit_code == _NEEDS_LOGIN:
        done = run(login.environment())
    if done.exit_code:
        said = without_credentials(done.stderr_text).partition("\n")[0]
        raise TOOL_FAILED(f"gh failed: {said}")
    return done.stdout
