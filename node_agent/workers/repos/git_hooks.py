"""Running a new worktree's post-checkout hook, once `setup_command` has installed what it needs."""

import os
import shlex
from collections.abc import Mapping

from node_agent.protocol.dispatch import SETUP_SECONDS
from node_agent.protocol.trees import PmCheckout
from node_agent.system.context import Context
from node_agent.system.tools.git import Git, unconfined
from node_agent.workers.agents.secrets import PROVIDER_PREFIXES
from node_agent.workers.repos.worktrees import Worktree

_SHOWN_CHARS, _SHOWN_LINES = 2000, 5


def directory(worktree: Worktree, *, is_fresh: bool = False) -> str:
    """Return where the hooks are. `is_fresh` says that nothing has run in the tree yet."""
    git = Git(worktree.path, wrap=unconfined if is_fresh else worktree.wrap())
    return os.path.join(worktree.path, git("rev-parse", "--git-path", "hooks"))


def has_post_checkout(hooks: str) -> bool:
    return os.path.isfile(hook := f"{hooks}/post-checkout") and os.access(hook, os.X_OK)


def run_post_checkout(
    worktree: Worktree,
    hooks: str,
    context: Context,
    *,
    job_id: str | None = None,
    variables: Mapping[str, str] | None = None,
    pm: PmCheckout | None = None,
) -> list[str]:
    """Run the hook as `git worktree add` would, and return warnings.

    A failure is only a warning, because in git too this hook cannot undo a checkout.
    """
    path, sha = worktree.path, worktree.base_sha
    warnings = _absent_hooks(path, hooks, pm, context.settings.name)
    hook = f"{hooks}/post-checkout"
    if not has_post_checkout(hooks):
        return warnings
    from node_agent.jobs import oneoff

    # Its output may be shown, and it has no use for a model's key.
    keys = " ".join(f"${{!{prefix}@}}" for prefix in PROVIDER_PREFIXES)
    line = f"unset {keys}; exec 2>&1; {shlex.join([hook, '0' * len(sha), sha, '1'])}"
    ran = oneoff.run(
        worktree.command(line),
        path,
        context,
        timeout=SETUP_SECONDS,
        max_output_chars=_SHOWN_CHARS,
        variables=variables,
        tag=job_id,
    )
    if ran.exit_code:
        ending = f"took over {SETUP_SECONDS} s" if ran.timed_out else f"exited {ran.exit_code}"
        said = (ran.stderr + ran.stdout).splitlines()[-_SHOWN_LINES:]
        headline = f"the hook {hook} {ending}. Have setup_command install what it needs"
        warnings.append("\n  ".join([headline, *said]))
    return warnings


def _absent_hooks(path: str, hooks: str, pm: PmCheckout | None, node: str) -> list[str]:
    """Warn if the PM runs hooks from inside the tree, as with husky, and the worker will not."""
    theirs = pm.config.get("core.hookspath") if pm else None
    if not theirs or (
        os.path.isdir(hooks) and os.path.realpath(hooks) == os.path.realpath(f"{path}/{theirs}")
    ):
        return []
    return [
        f"the PM runs the git hooks in {theirs}, and the worker's commits will not. Have "
        f"setup_command install them, as in: orca-ctl config set -n {node} setup_command 'npm ci'"
    ]
