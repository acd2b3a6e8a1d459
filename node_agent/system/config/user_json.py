"""Reading the JSON files that people write by hand."""

import json
from typing import Any, TypeVar

import msgspec

from node_agent.protocol.errors import BAD_CONFIG

T = TypeVar("T")

MAX_CONFIG_BYTES = 4 << 20


def read(path: str, kind: type[T]) -> T | None:
    """Read a file as a `kind`, or return None if there is no such file."""
    document = read_document(path)
    return None if document is None else convert(document, kind, path)


def read_document(path: str) -> dict[str, Any] | None:
    """Read a file with every key that it has, for a rewrite that keeps them all."""
    try:
        with open(path, "rb") as file:
            data = file.read(MAX_CONFIG_BYTES + 1)
        if len(data) > MAX_CONFIG_BYTES:
            raise ValueError(f"it is larger than {MAX_CONFIG_BYTES >> 20} MiB")
        document = json.loads(data, object_pairs_hook=_without_duplicates)
    except FileNotFoundError:
        return None
    except json.JSONDecodeError as error:
        raise BAD_CONFIG(
            f"{path} is not valid JSON: line {error.lineno}, column {error.colno}: {error.msg}",
            'JSON has no comments (use a "_comment" key), trailing commas or curly quotes.',
        ) from error
    except UnicodeDecodeError as error:
        raise BAD_CONFIG(f"{path} is not UTF-8", "Save it as UTF-8.") from error
    except (OSError, ValueError, RecursionError) as error:
        raise BAD_CONFIG(f"{path} cannot be read: {error}", "Correct the file.") from error
    if not isinstance(document, dict):
        raise BAD_CONFIG(f"{path} must hold one JSON object", "Correct the file.")
    return document


def convert(document: dict[str, Any], kind: type[T], path: str) -> T:
    """Convert a document to a `kind`. A wrong value is BAD_CONFIG, and its key is named."""
    meant = without_comments(document)
    try:
        return msgspec.convert(meant, kind, strict=False)
    except msgspec.ValidationError as error:
        cause, _, location = str(error).partition(" - at `$.")
        key = _name_keys(location.rstrip("`"), meant, kind, str(error))
        where = f"{path}: {key}" if key else path
        raise BAD_CONFIG(f"{where}: {cause}", "Correct the file.") from error


def without_comments(value: Any) -> Any:
    """Drop keys that start with `_`, and those set to null, at any depth."""
    if not isinstance(value, dict):
        return value
    return {
        key: without_comments(child)
        for key, child in value.items()
        if not key.startswith("_") and child is not None
    }


def _without_duplicates(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    found: dict[str, Any] = {}
    for key, value in pairs:
        if found.get(key, value) != value and not key.startswith("_"):
            raise ValueError(f"the key {key!r} is given twice, with different values")
        found[key] = value
    return found


def _name_keys(location: str, document: dict[str, Any], kind: type[Any], message: str) -> str:
    """Fill in the keys that msgspec writes as `[...]`, by trying each alone. Uses up `document`."""
    *steps, last = location.split("[...]")
    part, named = document, ""
    for step in steps:
        for field in filter(None, step.split(".")):
            part = part[field]
        for key, value in list(part.items()):
            part.clear()
            part[key] = value
            try:
                msgspec.convert(document, kind, strict=False)
            except msgspec.ValidationError as error:
                if str(error) == message:
                    break
        part, named = value, f"{named}{step}.{key}"
    return named + last
