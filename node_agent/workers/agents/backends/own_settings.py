"""Reading an agent's own settings, which are JSON with comments, and putting ours on top."""

import json
import re
from typing import Any

from node_agent.protocol.errors import BAD_CONFIG
from node_agent.system.config.user_json import MAX_CONFIG_BYTES
from node_agent.system.store import beneath

_STRING = r'("(?:\\.|[^"\\])*")'
_COMMENT = rf"(?s){_STRING}|//[^\n]*|/\*.*?\*/"
_TRAILING_COMMA = rf"{_STRING}|,(?=\s*[\]}}])"


def read(path: str, kind: type[Any] = dict) -> Any:
    """Return the object or list in a file, or an empty one if there is no such file."""
    try:
        data = beneath.read_untrusted(path, MAX_CONFIG_BYTES)
    except FileNotFoundError:
        return kind()
    except OSError as error:
        raise BAD_CONFIG(f"{path} cannot be read: {error.strerror}", "Correct the file.") from error
    return parse(data.decode("utf-8-sig", errors="replace"), path, kind)


def parse(text: str | None, source: str, kind: type[Any] = dict) -> Any:
    plain = re.sub(_TRAILING_COMMA, r"\1", re.sub(_COMMENT, r"\1", text or ""))
    try:
        settings = json.loads(plain) if plain.strip() else kind()
    except (ValueError, RecursionError) as error:
        raise BAD_CONFIG(f"{source} is not valid JSON: {error}", "Correct it.") from error
    if not isinstance(settings, kind):
        shape = "object" if kind is dict else "list"
        raise BAD_CONFIG(f"{source} must hold one JSON {shape}", "Correct it.")
    return settings


def merged(theirs: Any, ours: Any) -> Any:
    """Merge two settings. Lists, such as hooks and rules, are joined; of two values ours wins."""
    if isinstance(theirs, dict) and isinstance(ours, dict):
        return theirs | {key: merged(theirs.get(key), value) for key, value in ours.items()}
    if isinstance(theirs, list) and isinstance(ours, list):
        return theirs + ours
    return ours
