"""The head and the tail of a stream, in bounded memory."""

import codecs


class Capture:
    def __init__(self, max_chars: int) -> None:
        self._max_chars = max_chars
        self._decoder = codecs.getincrementaldecoder("utf-8")("replace")
        self._head = ""
        self._tail = ""
        self._total = 0

    @property
    def is_truncated(self) -> bool:
        return self._total > self._max_chars

    def add(self, chunk: bytes, *, last: bool = False) -> None:
        text = self._decoder.decode(chunk, last)
        self._total += len(text)
        self._head += text[: self._max_chars - len(self._head)]
        self._tail += text
        if len(self._tail) > 2 * self._max_chars:
            self._tail = self._tail[-self._max_chars :]

    def text(self) -> str:
        """Return at most `max_chars` characters, including the notice that says what was cut."""
        self.add(b"", last=True)
        if not self.is_truncated:
            return self._head
        notice = f"\n[... cut from {self._total:,} characters; redirect to a file for all ...]\n"
        if len(notice) > self._max_chars // 2:
            notice = "…"
        head, odd = divmod(self._max_chars - len(notice), 2)
        return self._head[:head] + notice + self._tail[-(head + odd) :]
