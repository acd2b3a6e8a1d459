"""Running one of the user's git hooks, which git's plumbing commands do not do."""

import os

from node_agent.system.process import programs
from node_agent.system.tools.git import Checkout, Git

_HOOK_SECONDS = 1800


def without_hooks(checkout: Checkout) -> Checkout:
    """Return the same checkout, in which neither git nor `run_hook` finds any hook."""
    other = Checkout(checkout.root, checkout.common_dir)
    other.git = Git(checkout.root, env={"GIT_CONFIG_PARAMETERS": f"'core.hooksPath={os.devnull}'"})
    return other


def find_hook(checkout: Checkout, name: str) -> str | None:
    path = os.path.join(checkout.root, checkout.git("rev-parse", "--git-path", f"hooks/{name}"))
    return path if os.access(path, os.X_OK) else None


def run_hook(checkout: Checkout, name: str, *arguments: str) -> str | None:
    """Run the hook if the user has it. Return what it printed if it failed, and otherwise None."""
    path = find_hook(checkout, name)
    if path is None:
        return None
    # Through a shell, because git also accepts a script that has no #! line.
    argv = ["/bin/sh", "-c", '"$0" "$@"', path, *arguments]
    done = programs.run(argv, timeout=_HOOK_SECONDS, cwd=checkout.root)
    return done.stderr_text if done.exit_code else None
