"""Read before edit: what a client last saw of each file on its node."""

import os


class KnownHashes:
    """SHA-256 by real path. Clients of one node may share one, across threads too."""

    def __init__(self) -> None:
        self._by_path: dict[str, str] = {}

    def remember(self, real_path: str, sha256: str | None) -> None:
        """None forgets the file: it has gone, or was too large to be hashed when it was seen."""
        if sha256 is None:
            self._by_path.pop(real_path, None)
        else:
            self._by_path[real_path] = sha256

    def recall(self, real_path: str) -> str | None:
        return self._by_path.get(real_path)

    def named(self, names: set[str]) -> dict[str, str]:
        """Those whose last component is among `names`: only the node can resolve the rest."""
        known = self._by_path.copy()
        return {path: sha256 for path, sha256 in known.items() if os.path.basename(path) in names}
