"""The PM's git repository: finding it, sending nodes what they need of it, and taking in work."""

from controller.repository.local import Repository, find, require

__all__ = ["Repository", "find", "require"]
