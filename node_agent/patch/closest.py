"""Explaining a hunk that does not match: the most similar passage, and the likely cause."""

from collections import Counter
from difflib import SequenceMatcher

from node_agent.patch.conflicts import ConflictError
from node_agent.patch.lines import Lines
from node_agent.patch.parse import Hunk
from node_agent.patch.search import FOLDED, Searcher, normalise
from node_agent.protocol.patch import NO_MATCH, Passage

_MAX_LINES = 60
_MAX_LINE_BYTES = 240
_PROBES = 10
_HITS_PER_PROBE = 40
_FRAGMENT_BYTES = 8
# Comparing is quadratic, so a longer hunk is compared with fewer passages.
_COMPARED_LINES = 120


def explain_miss(
    searcher: Searcher, path: str, number: int, hunk: Hunk, cursor: int, of_anchor: bool
) -> ConflictError:
    expected = [hunk.anchor] if of_anchor and hunk.anchor is not None else hunk.old
    subject = "the anchor of hunk" if of_anchor else "hunk"
    reason = f"{subject} {number} (patch line {hunk.patch_line}) does not match"
    hint = "Read the file again, and quote it as it is now."
    elsewhere = searcher.find_at(FOLDED, expected, 0)
    seems_applied = not of_anchor and _seems_applied(searcher, hunk, cursor)
    if seems_applied:
        reason += "; the change seems to be applied already"
    elif elsewhere and elsewhere[0] < cursor:
        reason += f" after line {cursor}, only at line {elsewhere[0] + 1}"
        hint = "Hunks follow the file's order, share no lines, and start below their anchor."
    elif elsewhere:
        reason += f" at the end of the file, only at line {elsewhere[0] + 1}"
        hint = "Drop its '*** End of File'."
    elif of_anchor:
        hint = "The text after '@@' is one whole line of the file, never a range of lines."
    error = ConflictError(NO_MATCH, path, reason, hint)
    conflict = error.conflict
    conflict.hunk, conflict.patch_line = number, hunk.patch_line
    conflict.expected = _show(expected, len(expected))
    conflict.closest = _closest_passage(searcher, expected, cursor)
    conflict.seems_applied = seems_applied
    return error


def _seems_applied(searcher: Searcher, hunk: Hunk, cursor: int) -> bool:
    adds = len(hunk.new) > len(hunk.context)
    # Context on one side of a removal is there whether or not the removal has happened.
    encloses = bool(hunk.context) and (hunk.context[0][0], hunk.context[-1][0]) == (
        0,
        len(hunk.old) - 1,
    )
    telling = (adds or encloses) and any(line.strip() for line in hunk.new)
    return telling and bool(searcher.find_at(FOLDED, hunk.new, cursor))


def _closest_passage(searcher: Searcher, expected: list[bytes], cursor: int) -> Passage | None:
    lines = searcher.view(FOLDED).lines
    if not lines.count:
        return None
    wanted = normalise(expected[:_MAX_LINES], FOLDED)
    most = _COMPARED_LINES // len(wanted)
    nearby = min(cursor, max(lines.count - most, 0))
    starts = _likely_starts(lines, wanted, cursor) or range(nearby, lines.count)
    scores = {start: _similarity(wanted, lines.take(start, len(wanted))) for start in starts[:most]}
    best = max(scores, key=scores.__getitem__)
    passage = searcher.source.take(best, len(wanted))
    shown = _show(passage, min(len(expected), lines.count - best))
    # Rounded down, so that only an equal passage scores 1.
    return Passage(best + 1, shown, int(scores[best] * 1000) / 1000)


def _likely_starts(lines: Lines, wanted: list[bytes], cursor: int) -> list[int]:
    """Rank the lines at which the hunk may start.

    Each piece of the hunk votes for the places where it occurs, and a rare piece counts more.
    """
    votes: Counter[int] = Counter()
    for position, probe in _probes(wanted):
        hits = _lines_holding(lines, probe, cursor) or _lines_holding(lines, probe, 0, cursor)
        for line in hits:
            votes[max(line - position, 0)] += len(probe) * _HITS_PER_PROBE // len(hits)
    return [start for start, _ in votes.most_common()]


def _probes(wanted: list[bytes]) -> list[tuple[int, bytes]]:
    """Return the longest lines to search for, then fragments in case each has changed a little."""
    longest = sorted(enumerate(wanted), key=lambda item: -len(item[1]))
    whole = [(position, line[:_MAX_LINE_BYTES]) for position, line in longest if line]
    fragments = []
    for position, line in whole:
        size = max(len(line) // 3, min(_FRAGMENT_BYTES, len(line) // 2), 1)
        middle = (len(line) - size) // 2
        pieces = (line[:size], line[-size:], line[middle : middle + size])
        fragments += [(position, piece) for piece in pieces]
    return [*whole, *fragments][:_PROBES]


def _lines_holding(lines: Lines, probe: bytes, first: int, after: int | None = None) -> list[int]:
    position = lines.offset_of(first)
    end = None if after is None else lines.offset_of(after)
    hits: list[int] = []
    while len(hits) < _HITS_PER_PROBE and (position := lines.data.find(probe, position, end)) >= 0:
        hits.append(lines.number_at(position))
        position = lines.data.index(b"\n", position) + 1
    return hits


def _similarity(wanted: list[bytes], actual: list[bytes]) -> float:
    """Score two passages from 0 to 1. Equal lines count in full, and changed lines in part."""
    shared = 0.0
    for kind, i, i_end, j, j_end in SequenceMatcher(None, wanted, actual, False).get_opcodes():
        if kind == "equal":
            shared += i_end - i
            continue
        for one, other in zip(wanted[i:i_end], actual[j:j_end], strict=False):
            shared += SequenceMatcher(None, one[:_MAX_LINE_BYTES], other[:_MAX_LINE_BYTES]).ratio()
    return 2 * shared / (len(wanted) + len(actual))


def _show(lines: list[bytes], total: int) -> list[str]:
    shown = [
        line[:_MAX_LINE_BYTES].decode(errors="ignore") + "[...]" * (len(line) > _MAX_LINE_BYTES)
        for line in lines[:_MAX_LINES]
    ]
    if total > len(shown):
        shown.append(f"[... {total - len(shown)} more lines]")
    return shown
