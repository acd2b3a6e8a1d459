"""Changing one value in the text of a JSON object, and nothing else.

Loading and dumping would reformat a hand-written file, and merge its repeated `_comment` keys.
"""

import json
import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

_BETWEEN_TOKENS = re.compile(r"[ \t\r\n,:]*")
_decoder = json.JSONDecoder()


class _Member(NamedTuple):
    key: str
    key_start: int
    value_start: int
    value_end: int


def with_value(text: str, keys: Sequence[str], value: object) -> str:
    """Return `text`, a valid JSON object, with `value` put at the path `keys`."""
    return _put(text, text.index("{"), keys, value)


def _put(text: str, opening: int, keys: Sequence[str], value: object) -> str:
    members = list(_members(text, opening))
    if not members:
        return _replace(text, opening, text.index("}", opening) + 1, _nested(keys, value))
    found = [member for member in members if member.key == keys[0]]
    if not found:
        last = members[-1]
        before = text[: last.key_start]
        separator = before[len(before.rstrip()) :] or " "
        added = f"{text[: last.value_end]},{separator}{json.dumps(keys[0], ensure_ascii=False)}: "
        rest = text[last.value_end :]
        return _replace(added + rest, len(added), len(added), _nested(keys[1:], value))
    for member in reversed(found):
        if keys[1:] and text[member.value_start] == "{":
            text = _put(text, member.value_start, keys[1:], value)
        else:
            text = _replace(text, member.value_start, member.value_end, _nested(keys[1:], value))
    return text


def _members(text: str, opening: int) -> Iterator[_Member]:
    position = _next_token(text, opening + 1)
    while text[position] != "}":
        key, key_end = _decoder.raw_decode(text, position)
        value_start = _next_token(text, key_end)
        value_end = _decoder.raw_decode(text, value_start)[1]
        yield _Member(key, position, value_start, value_end)
        position = _next_token(text, value_end)


def _next_token(text: str, position: int) -> int:
    skipped = _BETWEEN_TOKENS.match(text, position)
    assert skipped is not None
    return skipped.end()


def _nested(keys: Sequence[str], value: object) -> object:
    return {keys[0]: _nested(keys[1:], value)} if keys else value


def _replace(text: str, start: int, end: int, value: object) -> str:
    line = text[text.rfind("\n", 0, start) + 1 : start]
    newline = ("\r\n" if "\r\n" in text else "\n") + line[: len(line) - len(line.lstrip())]
    step = re.search(r"\n([ \t]+)", text)
    written = json.dumps(value, ensure_ascii=False, indent=step[1] if step else 2)
    return text[:start] + written.replace("\n", newline) + text[end:]
