"""The files that Claude Code keeps for itself."""

import glob
import json
import os
import stat
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from typing import Any

import msgspec

from node_agent.protocol.errors import BAD_CONFIG, LOCK_BUSY, OrcaError
from node_agent.system.store import disk, durable, paths
from node_agent.system.store.beneath import open_untrusted, read_untrusted
from node_agent.workers.agents.backends.base import Conversation
from node_agent.workers.agents.plan import Workspace
from node_agent.workers.agents.state import State

# Claude Code refreshes its lock more often than this, and takes over one that is older.
_STALE_LOCK_SECONDS = 10
_LOCK_SECONDS = 30
_MAX_SESSION_BYTES, _MAX_STATE_BYTES = 64 << 10, 256 << 20


class _Session(msgspec.Struct, rename="camel"):
    pid: int
    session_id: str
    cwd: str
    started_at: float


class OwnStatus(msgspec.Struct, rename="camel"):
    session_id: str
    status: str
    status_updated_at: float
    waiting_for: str | None = None

    @property
    def written_at(self) -> float:
        return self.status_updated_at / 1000


def own_status(state: State) -> OwnStatus | None:
    """Return the status that the process last wrote for `claude agents`."""
    try:
        path = f"{config_dir_of(state)}/sessions/{state.agent_pid}.json"
        own = msgspec.json.decode(read_untrusted(path, _MAX_SESSION_BYTES), type=OwnStatus)
    except (OSError, ValueError):
        return None
    return own if own.session_id == state.conversation else None


def config_dir_of(state: State) -> str:
    """Return the config directory that the running agent uses, whatever has chosen it."""
    return (state.transcript or "").rpartition("/projects/")[0]


def find_conversation(env: Mapping[str, str], worktree: str, since: float) -> Conversation | None:
    """Find the conversation of the first Claude Code started in `worktree` since that time."""
    config = glob.escape(_config_dir(env))
    sessions = []
    for path in glob.iglob(f"{config}/sessions/*.json"):
        with suppress(OSError, ValueError):
            session = msgspec.json.decode(read_untrusted(path, _MAX_SESSION_BYTES), type=_Session)
            if session.started_at >= since * 1000 and os.path.samefile(session.cwd, worktree):
                sessions.append(session)
    if first := min(sessions, key=lambda session: session.started_at, default=None):
        for transcript in glob.iglob(f"{config}/projects/*/{glob.escape(first.session_id)}.jsonl"):
            return Conversation(first.session_id, transcript, first.pid)
    return None


def _config_dir(env: Mapping[str, str]) -> str:
    return env.get("CLAUDE_CONFIG_DIR") or f"{paths.home()}/.claude"


def variables_set(env: Mapping[str, str], workspace: Workspace) -> set[str]:
    """Return the names in `env` of each settings file that Claude Code will read."""
    config = _config_dir(env)
    projects = [f"{workspace.worktree}/.claude", f"{workspace.main_checkout}/.claude"]
    files = [f"{d}/settings{kind}.json" for d in (config, *projects) for kind in ("", ".local")]
    names: set[str] = set()
    for path in (*files, _state_file(env)):
        with suppress(OrcaError, TypeError):  # Claude Code cannot use such a file either.
            in_tree = path.startswith(f"{workspace.worktree}/")
            document = _load(path, workspace.open_file) if in_tree else _load(path)
            names.update(document.get("env") or ())
    return names


def user_setting(name: str, env: Mapping[str, str]) -> object:
    """Return a setting from the user's own settings file, or None."""
    with suppress(OrcaError):  # Claude Code cannot use such a file either.
        return _load(f"{_config_dir(env)}/settings.json").get(name)
    return None


def check_state_file(env: Mapping[str, str]) -> None:
    _projects(_load(_state_file(env)), _state_file(env))


def trust(env: Mapping[str, str], workspace: Workspace, *, needs_no_login: bool) -> None:
    """Record the answer to the trust dialog, which Claude Code keeps for the main checkout."""
    path = _state_file(env)
    with _locked(path):
        document = _load(path)
        before = json.dumps(document)
        project = _projects(document, path).setdefault(
            os.path.realpath(workspace.main_checkout), {}
        )
        project["hasTrustDialogAccepted"] = True
        if needs_no_login:  # All that is then left of the first-run screens is the choice of theme.
            document.setdefault("hasCompletedOnboarding", True)
        if json.dumps(document) != before:
            target = os.path.realpath(path)
            mode = stat.S_IMODE(os.stat(target).st_mode) if os.path.exists(target) else 0o600
            text = json.dumps(document, indent=2, ensure_ascii=False)
            # For half a surrogate pair, Python's escape is also JSON's.
            durable.write_file(target, text.encode(errors="backslashreplace"), mode=mode)


def _state_file(env: Mapping[str, str]) -> str:
    return f"{env.get('CLAUDE_CONFIG_DIR') or paths.home()}/.claude.json"


def _load(path: str, opener: Callable[[str], int] = open_untrusted) -> dict[str, Any]:
    """Read a JSON object. `system.config` would refuse this one, which grows to megabytes."""
    try:
        with open(opener(path), "rb") as file:
            document = json.loads(file.read(min(os.fstat(file.fileno()).st_size, _MAX_STATE_BYTES)))
    except FileNotFoundError:
        return {}
    except (OSError, ValueError, RecursionError) as error:
        raise _unusable(path, str(error)) from error
    if not isinstance(document, dict):
        raise _unusable(path, "it is not a JSON object")
    return document


def _projects(document: dict[str, Any], path: str) -> dict[str, dict[str, Any]]:
    projects = document.setdefault("projects", {})
    if not isinstance(projects, dict) or not all(isinstance(p, dict) for p in projects.values()):
        raise _unusable(path, '"projects" is not an object of objects')
    return projects


def _unusable(path: str, cause: str) -> OrcaError:
    return BAD_CONFIG(
        f"--trust-worktree cannot be recorded in {path}: {cause}",
        "The file is untouched. Repair it on the node, perhaps from ~/.claude/backups.",
    )


@contextmanager
def _locked(path: str) -> Iterator[None]:
    """Hold Claude Code's own lock, a directory, since its other sessions rewrite the file."""
    lock, deadline = f"{path}.lock", time.monotonic() + _LOCK_SECONDS
    durable.make_directories(os.path.dirname(path))
    while True:
        with suppress(FileExistsError):
            disk.make_directory(lock)
            break
        with suppress(OSError):
            if time.time() - os.stat(lock).st_mtime > _STALE_LOCK_SECONDS:
                disk.remove_directory(lock)
        if time.monotonic() > deadline:
            raise LOCK_BUSY(f"{lock} stayed locked for {_LOCK_SECONDS} s", "Try again.")
        time.sleep(0.02)
    try:
        yield
    finally:
        with suppress(FileNotFoundError):
            disk.remove_directory(lock)
