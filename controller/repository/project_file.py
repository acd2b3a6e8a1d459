"""Reading `.orca-fleet.toml`, which gives workers the same settings on every node."""

import re
import sys
from typing import Any

import msgspec

from node_agent.protocol.errors import BAD_CONFIG, OrcaError
from node_agent.system.store.text import with_controls_shown
from node_agent.system.store.typed_files import decode

NAME = ".orca-fleet.toml"
_MAX_BYTES = 64 << 10
_NO_BREAK_SPACE = "\xa0"
_LISTS = ("verify", "copy", "allow")
_EXAMPLES = {
    "backend": '"claude-code"',
    "setup": '"npm ci && npm run build"',
    "verify": '["npm test"]',
    "copy": '[".env"]',
    "allow": '["npm run lint"]',
    "sandbox": "false",
}
# Keys that users may expect here, but which a cloned repository must not be able to set.
_PM_KEYS = {
    "trust": "defaults.trust_worktree true",
    "trust_worktree": "defaults.trust_worktree true",
    "node": "defaults.node NODE",
}


class ProjectFile(msgspec.Struct):
    backend: str | None = None
    setup: str | None = None
    verify: list[str] = []
    copy: list[str] = []
    allow: list[str] = []
    sandbox: bool = False


def read(root: str) -> ProjectFile:
    """Return the settings of the checkout at `root`. Without a file, they are all unset."""
    path = f"{root}/{NAME}"
    text = read_text(path)
    if not text:
        return ProjectFile()
    values = {}
    for key, value in _parse(path, text).items():
        try:
            values[key] = _checked(key, value)
        except OrcaError as error:
            raise BAD_CONFIG(f"{path}{_line_of(key, text)}: {error.message}", error.hint) from None
    return ProjectFile(**values)


def place_of(key: str, root: str) -> str:
    """Return the file's path and the line that sets `key`, for a message."""
    path = f"{root}/{NAME}"
    return path + _line_of(key, read_text(path))


def read_text(path: str) -> str:
    """Return a small UTF-8 file's text, or "" if there is no such file."""
    try:
        with open(path, "rb") as file:
            data = file.read(_MAX_BYTES + 1)
    except FileNotFoundError:
        return ""
    except OSError as error:
        raise BAD_CONFIG(f"{path} cannot be read: {error.strerror}", "Correct that.") from error
    if len(data) > _MAX_BYTES:
        raise BAD_CONFIG(f"{path} is larger than {_MAX_BYTES >> 10} KiB", "Shorten it.")
    return decode(data, path, BAD_CONFIG).replace("\r", "\n")


def _parse(path: str, text: str) -> dict[str, Any]:
    if sys.version_info >= (3, 11):
        import tomllib
    else:
        import tomli as tomllib

    try:
        return tomllib.loads(text)
    except RecursionError:
        raise BAD_CONFIG(f"{path} is nested too deeply", "No setting needs nesting.") from None
    except ValueError as error:
        lines = text.rstrip().split("\n")
        # Before Python 3.14, the position is only in the message.
        reason, _, position = str(error).partition(" (at ")
        found = re.match(r"line (\d+)", position)
        number = min(int(found[1]), len(lines)) if found else len(lines)
        if _NO_BREAK_SPACE in lines[number - 1]:
            reason += ": the line has a no-break space"
        raise BAD_CONFIG(
            f"{path}, line {number}: {reason}\n  {with_controls_shown(lines[number - 1][:200])}",
            'It must be TOML, with straight quotes around text: verify = ["npm test"]',
        ) from None


def _checked(key: str, value: Any) -> Any:
    """Return a key's value in its declared type, or raise what is wrong with it."""
    if key not in _EXAMPLES:
        raise _unknown(key, value)
    if key in _LISTS and isinstance(value, str):
        value = [value]
    example = f"Write it like this: {key} = {_EXAMPLES[key]}"
    try:
        msgspec.convert({key: value}, ProjectFile)
    except msgspec.ValidationError as error:
        raise BAD_CONFIG(f"{key}: {str(error).partition(' - at ')[0]}", example) from None
    if _NO_BREAK_SPACE in (" ".join(value) if key in _LISTS else str(value)):
        raise BAD_CONFIG(
            f"{key} has a no-break space, which a shell would take for part of a word",
            "Retype its spaces. Text that is pasted from a web page often has them.",
        )
    for item in value if key in _LISTS else []:
        if not item.strip() or "\0" in item:
            raise BAD_CONFIG(f"{key} has an entry that is empty or holds a NUL", example)
        if key == "copy" and (item.startswith(("/", "~", "!")) or ".." in item.split("/")):
            raise BAD_CONFIG(f"copy takes paths inside the checkout, not {item!r}", example)
    return value


def _unknown(key: str, value: Any) -> OrcaError:
    from difflib import get_close_matches

    if key in _PM_KEYS:
        return BAD_CONFIG(
            f"{key} is for each user to choose, and a project cannot set it",
            f"Remove it, and run: orca-ctl config set {_PM_KEYS[key]}",
        )
    nearest = get_close_matches(key.lower(), _EXAMPLES, n=1, cutoff=0)[0]
    sections = " They go at the top, in no [section]." if isinstance(value, dict) else ""
    return BAD_CONFIG(
        f"{key[:80]!r} is not a known key; the nearest is {nearest}",
        f"The keys are {', '.join(_EXAMPLES)}.{sections}",
    )


def _line_of(key: str, text: str) -> str:
    """Return ", line N" for the line that sets `key`. tomllib keeps no positions."""
    found = re.search(rf"""(?m)^[ \t]*\[*[ \t]*["']?{re.escape(key)}["']?[ \t]*[=.\]]""", text)
    return f", line {len(text[: found.end()].splitlines())}" if found else ""
