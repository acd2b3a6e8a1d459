"""What an interactive login adds to a plain one, remembered because asking can take seconds.

nvm, conda and their like are set up in ~/.zshrc, or below the guard in ~/.bashrc. Only variables
that hold paths are remembered, so that no key is ever stored. Of the others we keep the names.
"""

import os
import re
import time
from contextlib import suppress

from msgspec.structs import replace

from node_agent.protocol.errors import OrcaError
from node_agent.system.process import programs
from node_agent.system.process.shell import capture, startup_files
from node_agent.system.process.shell.capture import Login
from node_agent.system.process.shell.limits import Limits
from node_agent.system.store import durable, host

_SECONDS = 20
_GOOD_FOR_SECONDS = 3600
# These choose a version manager's default, and so change the PATH while no start-up file changes.
_VERSION_FILES = (
    ".nvm/alias/default",
    ".nvm/versions/node",
    ".local/share/fnm/aliases",
    ".config/mise/config.toml",
    ".tool-versions",
    ".condarc",
)
_OTHER_SHELL = r"""\bexec\s+(?:-\S+\s+)*["']?(\S*\b(?:zsh|fish|bash))\b"""
# What the user would miss in a job, unlike a prompt's or a pager's settings.
_MATTERS = r"(?i)KEY$|TOKEN|SECRET|PROXY$|^(?:ANTHROPIC|CLAUDE|OPENAI|CODEX|AWS|CUDA|NCCL|HF)_"


class Additions(durable.Record, kw_only=True):
    is_cache = True

    shell: str
    learnt_at: float
    # When each file that had a say was last changed; 0 for one that did not exist.
    files: dict[str, int]
    # The plain login's values for `variables`. If those change, ours are out of date.
    replaced: dict[str, str | None] = {}
    variables: dict[str, str] = {}
    limits: Limits = Limits()
    left_out: list[str] = []
    failure: str | None = None


def remembered() -> Additions | None:
    """Return the cached additions, if any. They can always be learnt again."""
    return durable.read_if_intact(_path(), Additions)


def added_to(plain: Login, seed: dict[str, str], *, refresh: bool) -> Login:
    """Return `plain` with the additions, learning them first if they are stale or on `refresh`."""
    known = remembered()
    if known and not _is_current(known, plain, seed["SHELL"]):
        known = None
    if known is None or refresh:
        learnt = _learn(plain, seed)
        if known is None or known != replace(learnt, learnt_at=known.learnt_at):
            with suppress(OSError, OrcaError):
                durable.write_json(_path(), learnt, sync=False)
        known = learnt
    warning = known.failure and f"what only an interactive shell sets is missing: {known.failure}"
    limits = plain.limits.updated_with(known.limits)
    return Login(plain.variables | known.variables, limits, warning)


def _is_current(known: Additions, plain: Login, shell: str) -> bool:
    return (
        known.shell == shell
        and 0 <= time.time() - known.learnt_at < _GOOD_FOR_SECONDS
        and all(_changed_at(path) == then for path, then in known.files.items())
        and all(_lasting(plain.variables.get(n)) == then for n, then in known.replaced.items())
    )


def _learn(plain: Login, seed: dict[str, str]) -> Additions:
    shell, home = seed["SHELL"], seed["HOME"]
    places = plain.variables | {"HOME": home}
    shells = [shell, *_shell_switched_to(shell, places)]
    watched = [f"{home}/{name}" for name in _VERSION_FILES]
    for each in shells:
        watched += [*startup_files.candidates(each, places), *startup_files.of_user(each, places)]
    known = Additions(
        shell=shell, learnt_at=time.time(), files={p: _changed_at(p) for p in watched}
    )
    # tcsh cannot be asked for a shell that is both interactive and a login.
    start = plain if startup_files.family(shell) == "csh" else Login(seed)
    found = start
    try:
        for each in shells:
            # Many start-up files return at once on a dumb terminal.
            variables = found.variables | {"TERM": "xterm"}
            found = capture.log_in(each, variables, _SECONDS, interactive=True)
    except OrcaError as error:
        known.failure = error.message
        if found is start:
            return known
    known.limits = found.limits.changed_from(plain.limits)
    for name, value in sorted(found.variables.items()):
        if name == "PATH":
            value = _with_rest_of(value, plain.variables.get("PATH", ""), home)
        elif value == plain.variables.get(name) or name.startswith("_") or name == "SHELL":
            continue
        if name == "PATH" or _holds_paths(value):
            known.variables[name] = _lasting(value) or ""
            known.replaced[name] = _lasting(plain.variables.get(name))
        elif re.search(_MATTERS, name):
            known.left_out.append(name)
    return known


def _shell_switched_to(shell: str, env: dict[str, str]) -> list[str]:
    """Find the shell that a start-up file execs, as people do who may not run chsh."""
    code = startup_files.code_of(startup_files.of_user(shell, env))
    for name in re.findall(_OTHER_SHELL, code):
        spelt = re.sub(r"^\$\{?HOME\}?", "~", name)
        other = programs.find(spelt, env.get("PATH", os.defpath))
        if other and startup_files.family(other) != startup_files.family(shell):
            return [other]
    return []


def _with_rest_of(path: str, plain_path: str, home: str) -> str:
    # Claude Code's local installer makes an alias for its program, and leaves the PATH alone.
    aliased = filter(os.path.isdir, [f"{home}/.claude/local"])
    return ":".join(dict.fromkeys([*path.split(":"), *plain_path.split(":"), *aliased]))


def _holds_paths(value: str) -> bool:
    """Return whether it lists files or directories. A socket or a tty would end with its login."""
    parts = [part for part in value.split(":") if part]
    return all(map(os.path.isabs, parts)) and any(
        os.path.isdir(part) or os.path.isfile(part)
        if os.path.exists(part)
        else part.split("/")[1] in os.listdir("/")
        for part in parts
    )


def _lasting(value: str | None) -> str | None:
    """Resolve in `value` the links that fnm makes for each shell, which are removed at logout."""
    return value and ":".join(
        os.path.realpath(part) if "/fnm_multishells/" in part else part for part in value.split(":")
    )


def _changed_at(path: str) -> int:
    try:
        return os.stat(path).st_ctime_ns
    except OSError:
        return 0


def _path() -> str:
    return f"{host.state_dir()}/interactive-login.json"
