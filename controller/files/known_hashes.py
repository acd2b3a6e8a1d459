"""The hash that a client last saw of each file, so that a patch can refuse one that has changed."""

import os


class KnownHashes:
    """SHA-256 by real path. Clients of one node may share one, across threads too."""

    def __init__(self) -> None:
        self._by_path: dict[str, str] = {}

    def remember(self, real_path: str, sha256: str | None) -> None:
        """Record a file's hash. None forgets it: the file has gone, or was too large to hash."""
        if sha256 is None:
            self._by_path.pop(real_path, None)
        else:
            self._by_path[real_path] = sha256

    def recall(self, real_path: str) -> str | None:
        return self._by_path.get(real_path)

    def named(self, names: set[str]) -> dict[str, str]:
        """Return the hashes of files with these base names. Only the node can resolve a path."""
        known = self._by_path.copy()
        return {path: sha256 for path, sha256 in known.items() if os.path.basename(path) in names}
