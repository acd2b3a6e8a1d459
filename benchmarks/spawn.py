"""What a spawn costs: against one Ansible command, over a slow link, and beside many workers."""

import itertools
import time

from benchmarks import peers
from benchmarks.delivery import roomy_site
from tests.support import repositories

_DELAY_SECONDS = 0.05
_names = (f"w{number}" for number in itertools.count())


def run(bench):
    project = repositories.make_project(bench.sandbox)
    _against_ansible(bench, roomy_site(bench, bench.node, project), "")
    far = bench.sandbox.add_node("far", relay=True)
    site = roomy_site(bench, far, project)
    far.relay.delay = _DELAY_SECONDS
    _against_ansible(bench, site, ", with 50 ms of delay each way")
    _count_trips(bench, site)
    _beside_many_workers(bench, project)


def _until_it_runs(site):
    """Spawn a worker, and return the command, still finishing, as soon as the worker has begun."""
    name = next(_names)
    running = site.node.home / name
    sending = site.start_spawn(name, "--prompt", "Fix it.", command=f": >{running}; exec sleep 600")
    while not running.exists():
        assert not sending.poll(), sending.stderr.read()
        time.sleep(0.003)
    return sending


def _against_ansible(bench, site, condition):
    unfinished = []
    times = bench.measure(
        rounds=3,
        prepare=lambda: unfinished and unfinished.pop().wait(),
        start=lambda: unfinished.append(_until_it_runs(site)),
        whole=lambda: site.spawn(next(_names), "--prompt", "Fix it."),
        ansible=peers.ansible(bench, site.node, "true"),
    )
    theirs = times["ansible"]
    what = f"`spawn` until the worker runs, against Ansible{condition}"
    bench.ratio(what, times["start"], theirs, at_most=0.5)
    bench.ratio("The whole command", times["whole"], theirs)


def _count_trips(bench, site):
    """Two are ssh's own, to open a channel and start a command; the third is the preflight."""
    node = site.node
    login, sessions = node.directory / "login", node.directory / "sessions"
    login.write_text(f"echo >> {sessions}\n{login.read_text()}")
    node.relay.delay = 0.3  # So long that the count is read before the reply is passed on.
    node.relay.reset_counts()
    sending = _until_it_runs(site)
    bench.figure("Round trips until the worker runs", node.relay.round_trips, at_most=3)
    sending.wait()
    bench.figure("Round trips of the whole command", node.relay.round_trips)
    bench.figure("ssh sessions", len(sessions.read_text()), at_most=1)


def _beside_many_workers(bench, project):
    many = 10 if bench.quick else 100
    few_site, many_site = (
        roomy_site(bench, bench.sandbox.add_node(name), project) for name in ("few", "many")
    )
    for site, count in ((few_site, many // 10), (many_site, many)):
        with bench.pm.client(site.node.name) as client:
            for _ in range(count):
                site.call(client, next(_names))
    times = bench.measure(
        rounds=5,
        few=lambda: few_site.spawn(next(_names)),
        many=lambda: many_site.spawn(next(_names)),
    )
    what = f"`spawn` beside {many} workers, against {many // 10}"
    bench.ratio(what, times["many"], times["few"], at_most=10)
