"""A file's new bytes, kept as pieces of its old ones. Joining them costs as much as hashing."""

from collections.abc import Sequence

from msgspec import Struct

from node_agent.protocol import digests


class Splice(Struct):
    """Replaces the original's bytes from `start` to `end` with `data`."""

    start: int
    end: int
    data: bytes


class Content:
    """`original[start:end]` after `splices`, which lie within it in ascending order."""

    def __init__(
        self,
        original: bytes,
        splices: Sequence[Splice] = (),
        start: int = 0,
        end: int | None = None,
    ) -> None:
        view = memoryview(original)
        pieces: list[bytes | memoryview] = []
        for change in splices:
            pieces += (view[start : change.start], change.data)
            start = change.end
        self.pieces = [piece for piece in (*pieces, view[start:end]) if piece]
        self.size = sum(map(len, self.pieces))

    def __bytes__(self) -> bytes:
        return b"".join(self.pieces)

    def sha256(self) -> str:
        digest = digests.new_sha256(self.size)
        for piece in self.pieces:
            digest.update(piece)
        return digest.hexdigest()
