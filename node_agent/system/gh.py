"""A branch's pull request, through GitHub's command line. Any trouble with that is "unknown"."""

import os
from collections.abc import Collection
from datetime import datetime
from typing import Literal

import msgspec

from node_agent.protocol.delivery import PullRequest, PullRequestState
from node_agent.protocol.errors import OrcaError
from node_agent.protocol.repos import Sha, without_credentials
from node_agent.system import login, programs

_SECONDS = 20
_NEEDS_LOGIN = 4
_UNATTENDED = {"GH_PROMPT_DISABLED": "1", "GH_NO_UPDATE_NOTIFIER": "1", "NO_COLOR": "1"}
# These would point gh at another repository, or make it decorate its JSON.
_MISLEADING = ("GH_REPO", "GH_FORCE_TTY", "CLICOLOR_FORCE", "GIT_DIR", "GIT_WORK_TREE")
_STATES: dict[str, PullRequestState] = {"OPEN": "open", "MERGED": "merged", "CLOSED": "closed"}


class _Listed(msgspec.Struct, rename="camel"):
    number: int
    state: Literal["OPEN", "MERGED", "CLOSED"]
    url: str | None = None
    head_ref_oid: Sha | None = None
    is_cross_repository: bool = False
    created_at: datetime | None = None


def pull_request(root: str, branch: str, commits: Collection[str], since: float) -> PullRequest:
    """That of the worker which began at `since` and has made `commits`. An open one comes first."""
    try:
        done = _list(root, branch)
        if done.exit_code:
            said = without_credentials(done.complaint).partition("\n")[0]
            return PullRequest("unknown", problem=f"gh failed: {said}")
        listed = msgspec.json.decode(done.stdout, type=list[_Listed])
    except OrcaError as error:
        return PullRequest("unknown", problem=error.message)
    except (OSError, ValueError) as error:
        return PullRequest("unknown", problem=f"gh gave no usable answer: {error}")
    ours = [found for found in listed if _is_ours(found, commits, since)]
    if not ours:
        return PullRequest("none")
    best = max(ours, key=lambda found: (found.state == "OPEN", found.number))
    return PullRequest(_STATES[best.state], best.number, best.url, best.head_ref_oid)


def _is_ours(found: _Listed, commits: Collection[str], since: float) -> bool:
    # --head also matches forks, and an earlier worker may have had a branch of the same name.
    if found.is_cross_repository:
        return False
    is_recent = found.created_at is not None and found.created_at.timestamp() >= since
    return found.state == "OPEN" or found.head_ref_oid in commits or is_recent


def _list(root: str, branch: str) -> programs.Finished:
    fields = ",".join(_Listed.__struct_encode_fields__)
    argv = [programs.require("gh"), "pr", "list", "--head", branch, "--state", "all"]

    def run(inherited: dict[str, str]) -> programs.Finished:
        env = {name: value for name, value in inherited.items() if name not in _MISLEADING}
        env |= {**_UNATTENDED, "PATH": programs.widened_path(env.get("PATH", os.defpath))}
        return programs.run([*argv, "--json", fields], timeout=_SECONDS, env=env, cwd=root)

    done = run(dict(os.environ))
    # GH_TOKEN is often set by a profile, which a connection does not read.
    return run(login.environment()) if done.exit_code == _NEEDS_LOGIN else done
