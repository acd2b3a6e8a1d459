"""A planned change as a unified diff in git's dialect, for `git apply` or `patch -p1`.

The splices are known, so nothing is compared. A diff's lines end only in LF, unlike a file's.
"""

import hashlib
import os
from collections.abc import Iterator

from node_agent.patch.content import Content, Splice
from node_agent.protocol.patch import FileResult

MAX_DIFF_BYTES = 4 << 20
_CONTEXT_LINES = 3


def file_diff(file: FileResult, before: bytes, mode: int, splices: list[Splice]) -> bytes:
    old, new = _quote("a/" + file.path), _quote("b/" + (file.move_to or file.path))
    header = f"diff --git {old} {new}\n"
    git_mode = "100755" if mode & 0o100 else "100644"
    if file.action == "add":
        header += f"new file mode {git_mode}\n"
        old = "/dev/null"
    elif file.action == "delete":
        header += f"deleted file mode {git_mode}\n"
        new = "/dev/null"
        if len(before) > MAX_DIFF_BYTES // 4 or not _is_text(before):
            # git deletes a file by its blob id, without being shown the bytes.
            blob = hashlib.sha1(b"blob %d\0" % len(before), usedforsecurity=False)
            blob.update(before)
            header += f"index {blob.hexdigest()}..{'0' * 40}\n"
            return f"{header}Binary files {old} and {new} differ\n".encode()
    elif file.move_to:
        header += f"rename from {_quote(file.path)}\nrename to {_quote(file.move_to)}\n"
    hunks = b"".join(_hunks(before, _whole_lines(before, splices)))
    if hunks:
        header += f"--- {old}\n+++ {new}\n"
    return header.encode() + hunks


def _is_text(data: bytes) -> bool:
    try:
        return "\0" not in data.decode()
    except UnicodeDecodeError:
        return False


def _quote(path: str) -> str:
    if path.isprintable() and not any(character in path for character in ' "\\'):
        return path
    plain = (
        chr(b) if 32 <= b < 127 and b not in b'"\\' else f"\\{b:03o}" for b in os.fsencode(path)
    )
    return f'"{"".join(plain)}"'


def _whole_lines(data: bytes, splices: list[Splice]) -> list[Splice]:
    """Widen splices to whole lines of the diff, joining those that come to touch."""
    groups: list[list[Splice]] = []
    bounds: list[tuple[int, int]] = []
    for change in splices:
        covered = bounds[-1][1] if bounds else -1
        if change.end < covered:
            groups[-1].append(change)
            continue
        start, end = data.rfind(b"\n", 0, change.start) + 1, change.end
        ends_a_line = change.data.endswith(b"\n") or (not change.data and start == change.start)
        if not (ends_a_line and (end == 0 or data[end - 1 : end] == b"\n")):
            end = _skip_lines(data, end, 1)
        if start <= covered:
            groups[-1].append(change)
            bounds[-1] = (bounds[-1][0], end)
        else:
            groups.append([change])
            bounds.append((start, end))
    widened = (
        Splice(start, end, bytes(Content(data, group, start, end)))
        for group, (start, end) in zip(groups, bounds, strict=True)
    )
    return [change for change in widened if change.data != data[change.start : change.end]]


def _hunks(data: bytes, splices: list[Splice]) -> Iterator[bytes]:
    line = counted_to = growth = 0
    for group in _neighbours(data, splices):
        position = group[0].start
        for _ in range(_CONTEXT_LINES):
            position = data.rfind(b"\n", 0, max(position - 1, 0)) + 1
        line += data.count(b"\n", counted_to, position)
        counted_to = position
        runs = []
        for change in group:
            runs += [(b" ", data[position : change.start]), (b"-", data[change.start : change.end])]
            runs.append((b"+", change.data))
            position = change.end
        runs.append((b" ", data[position : _skip_lines(data, position, _CONTEXT_LINES)]))
        old = sum(_count_lines(text) for sign, text in runs if sign != b"+")
        new = sum(_count_lines(text) for sign, text in runs if sign != b"-")
        yield b"@@ -%d,%d +%d,%d @@\n" % (line + bool(old), old, line + growth + bool(new), new)
        yield from (_signed(sign, text) for sign, text in runs if text)
        growth += new - old


def _neighbours(data: bytes, splices: list[Splice]) -> list[list[Splice]]:
    groups: list[list[Splice]] = []
    for change in splices:
        if groups and change.start <= _skip_lines(data, groups[-1][-1].end, 2 * _CONTEXT_LINES):
            groups[-1].append(change)
        else:
            groups.append([change])
    return groups


def _skip_lines(data: bytes, position: int, count: int) -> int:
    for _ in range(count):
        position = data.find(b"\n", position) + 1 or len(data)
    return position


def _count_lines(text: bytes) -> int:
    return text.count(b"\n") + (text[-1:] not in (b"", b"\n"))


def _signed(sign: bytes, text: bytes) -> bytes:
    ending = b"\n" if text.endswith(b"\n") else b"\n\\ No newline at end of file\n"
    return sign + text.removesuffix(b"\n").replace(b"\n", b"\n" + sign) + ending
