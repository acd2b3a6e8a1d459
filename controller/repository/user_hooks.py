"""Running one of the user's git hooks, which git's plumbing commands do not do."""

import os

from node_agent.system.process import programs
from node_agent.system.tools.git import Checkout

_HOOK_SECONDS = 1800


def run_hook(checkout: Checkout, name: str, *arguments: str) -> str | None:
    """Run the hook if the user has it. Return what it printed if it failed, and otherwise None."""
    path = os.path.join(checkout.root, checkout.git("rev-parse", "--git-path", f"hooks/{name}"))
    if not os.access(path, os.X_OK):
        return None
    # Through a shell, because git also accepts a script that has no #! line.
    argv = ["/bin/sh", "-c", '"$0" "$@"', path, *arguments]
    done = programs.run(argv, timeout=_HOOK_SECONDS, cwd=checkout.root)
    return done.stderr_text if done.exit_code else None
