import os

import pytest

from node_agent.protocol.errors import OrcaError


def make(root, files):
    for name, content in files.items():
        path = root / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content.encode() if isinstance(content, str) else content)
    return root


def contents(root):
    """The text of each file below `root`, but for the node's own state."""
    return {
        str(path.relative_to(root)): os.fsdecode(path.read_bytes())
        for path in root.rglob("*")
        if path.is_file() and not path.is_symlink() and root / ".local" not in path.parents
    }


def failure(action, *arguments, **options):
    with pytest.raises(OrcaError) as caught:
        action(*arguments, **options)
    return caught.value
