"""The git command that brings collected work into the PM's branch, as git is set up there."""

import shlex

from controller.repository.snapshot_base import snapshots_in
from node_agent.system.tools.git import Checkout


def merge_command(home: Checkout, ref: str, base_sha: str) -> str:
    """Return a shell command that merges `ref`, a ref under refs/remotes/, into HEAD."""
    git = home.git
    name = ref.removeprefix("refs/remotes/")
    # git would prefer a local branch or tag of the same name, which may be out of date.
    if any(git.refs_in(f"refs/{kind}/{name}", "%(refname)") for kind in ("heads", "tags")):
        name = ref
    settings = git.config()
    words = ["git", "merge"]
    options = []
    if any(key.endswith(".mergeoptions") for key in settings):
        branch = (git.ask("symbolic-ref", "--quiet", "HEAD") or "").removeprefix("refs/heads/")
        options = settings.get(f"branch.{branch}.mergeoptions", "").split()
    is_linear = settings.get("merge.ff") == "only" or "--ff-only" in options
    if is_linear and git.attempt("merge-base", "--is-ancestor", "HEAD", ref).exit_code == 1:
        words, name = ["git", "cherry-pick"], f"HEAD..{name}"
    # A merge would also bring in the snapshot of uncommitted files that the worker started from.
    if snapshots := snapshots_in(git, "--ignore-missing", ref, "--not", "HEAD"):
        words, name = ["git", "cherry-pick"], f"{snapshots[0][:12]}..{name.removeprefix('HEAD..')}"
    command = shlex.join([*words, name])
    changes = git("diff-tree", "-r", "--ignore-submodules=none", base_sha, ref).splitlines()
    if any(line.split()[1] == "160000" for line in changes):
        command += " && git submodule update --init --recursive"
    return command
