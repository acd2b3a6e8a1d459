"""Chooses a node, waits for room, and falls back. Every choice is made from fresh readings."""

from typing import Generic, TypeVar

from msgspec import Struct

R = TypeVar("R")

AUTO = "auto"


class Placed(Struct, Generic[R]):
    """A node's `reply`. `because` says why that node was chosen, or is None if you named it."""

    reply: R
    because: str | None = None
