"""`collect` against the git commands that show the same, and `land` against release 0.1."""

import itertools
import shlex
import statistics
import time
from pathlib import Path

from tests.support import release_0_1, repositories
from tests.support.waiting import wait_until
from tests.support.workers import Site, spawn_words

_CHECK = "test -e README.md"


def run(bench):
    site = roomy_site(bench, bench.node, repositories.make_project(bench.sandbox, "delivery"))
    _collect(bench, site)
    _land(bench, site)


def roomy_site(bench, node, project):
    """A clone of `project` on a node that takes any number of workers."""
    site = Site(bench.pm, node, project)
    bench.pm.configure(node.name, max_workers=1000)
    site.configure_node(concurrency={"max_per_provider": 1000})
    return site


def _collect(bench, site):
    pm, node = bench.pm, site.node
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
        rounds=15,
        prepare=lambda: repositories.commit(node, worktree, {"file": str(next(versions))}),
        ours=lambda: pm.ctl("collect", "fix", "-n", node.name),
        by_hand=by_hand,
    )
    what = "`collect` of one commit, against git by hand"
    bench.ratio(what, times["ours"], times["by_hand"], at_most=3)
    pm.ctl("cleanup", "fix", "-n", node.name, "--force-with-reason", "the benchmark is over")


def _land(bench, site):
    """By hand, the check runs on each worker's own branch. `land` checks each merged commit."""
    pm, on_node = bench.pm, ("-n", site.node.name)
    release_0_1.add_to(pm)
    count = 2 if bench.quick else 10

    def ours(sessions):
        pm.ctl("land", *sessions, *on_node, cwd=site.project)

    def by_hand(sessions):
        for session in sessions:
            pm.run(release_0_1.PROGRAM, "collect", session, "--verify", *on_node, cwd=site.project)
            pm.git(site.project, "merge", "-q", "--no-edit", f"node-{site.node.name}/{session}")
            pm.run(release_0_1.PROGRAM, "cleanup", session, *on_node, cwd=site.project)

    seconds = {ours: [], by_hand: []}
    for turn in range(1 if bench.quick else 2):
        for way, program in ((ours, "orca-ctl"), (by_hand, release_0_1.PROGRAM)):
            sessions = [f"{way.__name__}{turn}-{number}" for number in range(count)]
            _finish_workers(bench, site, program, sessions)
            began = time.perf_counter()
            way(sessions)
            seconds[way].append(time.perf_counter() - began)
            assert all((site.project / session).exists() for session in sessions)
            site.assert_workers(0)
            pm.git(site.project, "push", "-q")
    what = f"`land` of {count} workers, against the same by hand with 0.1"
    bench.ratio(what, *map(statistics.median, seconds.values()), at_most=0.5)


def _finish_workers(bench, site, program, sessions):
    """Leave each session a worker of that release, which has made one commit and is done."""
    for session in sessions:
        words = spawn_words(site.node, session, "--verify-cmd", _CHECK, "--json")
        spawned = bench.pm.run(program, *words, cwd=site.project).json
        repositories.commit(site.node, Path(spawned["worktree"]), {session: "work\n"})
        site.node.write(spawned["status_file"], '{"status": "done"}')

    def is_being_checked():
        jobs = bench.pm.run(program, "status", "-n", site.node.name, "--json").json["jobs"]
        return any(job.get("checking") for job in jobs)

    # Today's node checks a finished worker by itself, which must not overlap what is timed.
    wait_until(lambda: not is_being_checked(), "the workers' own checks")
