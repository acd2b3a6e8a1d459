"""What a spawn costs: against one Ansible command, over a slow link, and beside many workers."""

import itertools
import time

from benchmarks import peers
from tests.support import repositories
from tests.support.workers import Site

_DELAY_SECONDS = 0.05
_names = (f"w{number}" for number in itertools.count())


def run(bench):
    project = repositories.make_project(bench.sandbox)
    _against_ansible(bench, _site(bench, bench.node, project), "")
    far = bench.sandbox.add_node("far", relay=True)
    site = _site(bench, far, project)
    far.relay.delay = _DELAY_SECONDS
    _against_ansible(bench, site, "50 ms each way: ")
    _count_trips(bench, site)
    _beside_many_workers(bench, project)


def _site(bench, node, project):
    site = Site(bench.pm, node, project)
    bench.pm.configure(node.name, max_workers=1000)
    site.configure_node(concurrency={"max_per_provider": 1000})
    return site


def _until_it_runs(site):
    """Spawn a worker, and return the command, still finishing, as soon as the worker has begun."""
    name = next(_names)
    running = site.node.home / name
    sending = site.start_spawn(name, "--prompt", "Fix it.", command=f": >{running}; exec sleep 600")
    while not running.exists():
        assert not sending.poll(), sending.stderr.read()
        time.sleep(0.003)
    return sending


def _against_ansible(bench, site, prefix):
    unfinished = []
    times = bench.measure(
        rounds=11,
        prepare=lambda: unfinished and unfinished.pop().wait(),
        start=lambda: unfinished.append(_until_it_runs(site)),
        whole=lambda: site.spawn(next(_names), "--prompt", "Fix it."),
        ansible=peers.ansible(bench, site.node, "true"),
    )
    theirs = times["ansible"]
    bench.ratio(f"{prefix}until it runs / Ansible true", times["start"], theirs, at_most=0.5)
    bench.ratio(f"{prefix}whole spawn / Ansible true", times["whole"], theirs)


def _count_trips(bench, site):
    """Two are ssh's own, to open a channel and start a command; the third is the preflight."""
    node = site.node
    login, sessions = node.directory / "login", node.directory / "sessions"
    login.write_text(f"echo >> {sessions}\n{login.read_text()}")
    node.relay.delay = 0.3  # So long that the count is read before the reply is passed on.
    node.relay.reset_counts()
    sending = _until_it_runs(site)
    bench.figure("round trips until the worker runs", node.relay.round_trips, at_most=3)
    sending.wait()
    bench.figure("round trips of the whole command", node.relay.round_trips)
    bench.figure("ssh sessions", len(sessions.read_text()), at_most=1)


def _beside_many_workers(bench, project):
    many = 10 if bench.quick else 200
    few_site, many_site = (
        _site(bench, bench.sandbox.add_node(name), project) for name in ("few", "many")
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
    what = f"spawn beside {many} workers / beside {many // 10}"
    bench.ratio(what, times["many"], times["few"], at_most=10)
