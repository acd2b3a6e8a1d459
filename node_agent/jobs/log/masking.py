"""Keeping a worker's keys out of its log."""

from collections.abc import Sequence


class Mask:
    """Overwrites each key in a stream with as many `*`, wherever the stream is cut into chunks."""

    def __init__(self, keys: Sequence[bytes]) -> None:
        # Longest first, since one key may hold another.
        self._keys = sorted(keys, key=len, reverse=True)
        self._held = b""

    def feed(self, chunk: bytes) -> bytes:
        """Return the masked output.

        An ending that may be the start of a key is held for the rest.
        """
        text = self._held + chunk
        cut = self._safe_length(text)
        self._held = text[cut:]
        return self._overwrite(text[:cut])

    def flush(self) -> bytes:
        rest, self._held = self._held, b""
        return self._overwrite(rest)

    def _safe_length(self, text: bytes) -> int:
        cut = len(text)
        # Moving the cut may put it inside an earlier key, so look again until it stays.
        while starts := [at for key in self._keys if (at := _spanning(text, key, cut)) is not None]:
            cut = min(starts)
        return cut

    def _overwrite(self, text: bytes) -> bytes:
        for key in self._keys:
            text = text.replace(key, b"*" * len(key))
        return text


def _spanning(text: bytes, key: bytes, cut: int) -> int | None:
    """Return where `key` starts if it spans `cut`. It may end in a chunk that is yet to come."""
    at = max(cut - len(key) + 1, 0)
    while (at := text.find(key[:1], at, cut)) >= 0:
        if key.startswith(text[at : at + len(key)]):
            return at
        at += 1
    return None
