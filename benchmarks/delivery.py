"""`collect` against the git commands that show the same over ssh."""

import itertools
import shlex

from tests.support import repositories
from tests.support.workers import Site


def run(bench):
    pm, node = bench.pm, bench.node
    site = Site(pm, node, repositories.make_project(bench.sandbox, "delivery"))
    worktree = node.home / site.spawn("fix")["worktree"]
    branch, versions = f"node-{node.name}/fix", itertools.count()
    *ssh, host = bench.ssh()

    def by_hand():
        source, env = f"{host}:{site.root}", {"GIT_SSH_COMMAND": shlex.join(ssh)}
        pm.git(site.project, "fetch", "-q", source, f"+{branch}:refs/by-hand", env=env)
        pm.git(site.project, "log", "--oneline", "main..refs/by-hand")
        pm.git(site.project, "diff", "--stat", "main", "refs/by-hand")
        pm.run(*ssh, host, f"git -C {worktree} status --short")

    times = bench.measure(
        prepare=lambda: repositories.commit(node, worktree, {"file": str(next(versions))}),
        ours=lambda: pm.ctl("collect", "fix", "-n", node.name),
        by_hand=by_hand,
    )
    bench.ratio("collect against git fetch, log, diff and status", times["ours"], times["by_hand"])
    pm.ctl("cleanup", "fix", "-n", node.name, "--force-with-reason", "the benchmark is over")
