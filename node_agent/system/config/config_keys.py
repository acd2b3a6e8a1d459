"""Settings by their dotted names, for `config get|set` and `provision`, on either machine."""

import json
import math
import os
import shlex
import stat
from collections.abc import Iterator, Mapping, Sequence
from difflib import get_close_matches
from typing import Any, NamedTuple, get_args, get_origin

import msgspec

from node_agent.protocol.errors import USAGE
from node_agent.system.config import json_edit, user_json
from node_agent.system.store import durable, locks, paths

Path = tuple[str, ...]


class Key(NamedTuple):
    path: Path
    kind: Any

    @property
    def name(self) -> str:
        return ".".join(self.path)

    @property
    def is_section(self) -> bool:
        return _is_struct(self.kind) or get_origin(self.kind) is dict


def find(name: str, section: Any) -> Key:
    """Split a dotted name by the types under `section`: a node or an origin may hold dots."""
    found = _split(name.split(".") if name else [], section)
    if found is None:
        raise unknown(name, section)
    return found


def lookup(key: Key, section: msgspec.Struct) -> Any:
    """Return a key's value as written, or else its default."""
    value = msgspec.to_builtins(section)
    for step in key.path:
        if step not in value and key.is_section:
            raise unknown(key.name, type(section))
        if (value := value.get(step)) is None:
            break
    return value


def parse(key: Key, typed: str, section: Any) -> Any:
    """Convert what was typed to the key's type. `null` gives None, which restores the default."""
    if key.is_section:
        raise unknown(key.name, section)
    if typed == "null":
        return None
    try:
        given: Any = typed
        if any(get_origin(kind) is list for kind in (key.kind, *get_args(key.kind))):
            given = _as_list(typed)
        value = msgspec.convert(given, key.kind, strict=False)
        if isinstance(value, float) and not math.isfinite(value):
            raise ValueError("Expected a finite number")
    except ValueError as error:
        raise USAGE(f"{key.name} cannot be {typed!r}: {error}", "Nothing was changed.") from error
    return int(value) if isinstance(value, float) and value.is_integer() else value


def _as_list(typed: str) -> Any:
    """Read JSON, a program's options (in which a comma separates nothing), or plain names."""
    if typed.startswith("["):
        return json.loads(typed)
    return shlex.split(typed) if typed.startswith("-") else typed.replace(",", " ").split()


def store(file: str, values: Mapping[Path, Any]) -> bool:
    """Write the values that differ, keeping every other byte. Return whether any differed."""
    file = os.path.realpath(file)  # Dotfiles are often links into a repository.
    with locks.locked(f"{paths.state_dir()}/config.lock", 30):
        document = user_json.read_document(file)
        changes = {path: v for path, v in values.items() if _written(document, path) != v}
        if not changes:
            return False
        data, mode = b"{}\n", 0o600
        if document is not None:
            with open(file, "rb") as existing:
                data, mode = existing.read(), stat.S_IMODE(os.fstat(existing.fileno()).st_mode)
        encoding = json.detect_encoding(data)
        text = data.decode(encoding)
        for path, value in changes.items():
            text = json_edit.with_value(text, path, value)
        durable.write_file(file, text.encode(encoding), mode=mode)
    return True


def _written(value: Any, path: Path) -> Any:
    for step in path:
        value = value.get(step) if isinstance(value, dict) else None
    return value


def _is_struct(kind: Any) -> bool:
    return isinstance(kind, msgspec.StructMeta)


def _split(words: Sequence[str], kind: Any) -> Key | None:
    if not words:
        return Key((), kind)
    for used, child in _steps(words, kind):
        if rest := _split(words[used:], child):
            return Key((".".join(words[:used]), *rest.path), rest.kind)
    return None


def _steps(words: Sequence[str], kind: Any) -> Iterator[tuple[int, Any]]:
    """Yield each number of `words` that the next name may take, with the type that it then has."""
    if _is_struct(kind):
        yield from ((1, f.type) for f in msgspec.structs.fields(kind) if f.name == words[0])
    elif get_origin(kind) is dict and words[0] and not words[0].startswith("_"):
        yield from ((used, get_args(kind)[1]) for used in range(1, len(words) + 1))


def _all_names(kind: Any, prefix: str = "") -> Iterator[str]:
    if _is_struct(kind):
        for field in msgspec.structs.fields(kind):
            yield from _all_names(field.type, f"{prefix}{field.name}.")
    elif get_origin(kind) is dict:
        yield from _all_names(get_args(kind)[1], f"{prefix}<name>.")
    else:
        yield prefix.rstrip(".")


def unknown(name: str, section: Any) -> Exception:
    by_last_word = {full.rpartition(".")[2]: full for full in _all_names(section)}
    nearest = get_close_matches(name.rpartition(".")[2], by_last_word, n=1, cutoff=0)[0]
    return USAGE(
        f"{name!r} is not a setting; the nearest is {by_last_word[nearest]}",
        "`orca-ctl config get -n NODE` lists them all.",
    )
