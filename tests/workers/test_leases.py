"""Leases are the hard limit, and follow from their jobs."""

import json
import os
import signal
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from controller import Node
from node_agent.protocol.errors import OrcaError
from node_agent.workers.admission.lease_files import key
from tests.support import repositories
from tests.support.waiting import wait_until
from tests.support.workers import Site


def all_at_once(spawns):
    """The exit code of each (site, session), sent over a connection of its own."""

    def spawn(site, session):
        with Node(site.node.name) as client:
            try:
                site.call(client, session)
            except OrcaError as error:
                return error.exit_code
        return 0

    with ThreadPoolExecutor(len(spawns)) as pool:
        return sorted(pool.map(spawn, *zip(*spawns, strict=True)))


def test_32_spawns_from_several_controllers_and_repositories_share_3_leases(sandbox, pm, node):
    pm.configure("gpu1", max_workers=100)
    sites = [Site(pm, node, repositories.make_project(sandbox, name)) for name in ("one", "two")]
    origins = [pm.git(site.project, "remote", "get-url", "origin") for site in sites]
    roots = {url: {"remote_root": site.root} for url, site in zip(origins, sites, strict=True)}
    pm.configure("gpu1", projects=roots)
    others = [sites[n % 2].start_spawn(f"other{n}") for n in range(8)]
    with pm.in_process():
        codes = all_at_once([(sites[n % 2], f"s{n}") for n in range(24)])
    codes += [process.wait(180) for process in others]

    assert sorted(codes) == [0] * 3 + [4] * 29
    first, second = (site.traces() for site in sites)
    assert {name: first[name] + second[name] for name in first} == dict.fromkeys(first, 3)
    assert len(sites[0].jobs()) == len(node.tmux("list-sessions").splitlines()) == 3
    listed = node.orca_node("leases", "--json").json["leases"]
    assert {lease["session"] for lease in listed} == {*sites[0].ledger(), *sites[1].ledger()}


def test_with_room_for_all_24_at_once_all_succeed(site):
    site.pm.configure("local", max_workers=24)
    site.configure_node(concurrency={"max_per_provider": 1, "per_backend": {"custom": 24}})
    with site.pm.in_process():
        assert all_at_once([(site, f"s{n}") for n in range(24)]) == [0] * 24
    site.assert_workers(24)


def test_spawns_that_race_respect_max_workers_and_make_one_worker_of_one_order(site):
    with site.pm.in_process():
        assert all_at_once([(site, "same")] * 3) == [0] * 3
        assert all_at_once([(site, f"s{n}") for n in range(4)]) == [0, 75, 75, 75]
    site.assert_workers(2)


@pytest.fixture
def tight(site):
    """A site whose every limit is one worker."""
    site.configure_node(concurrency={"max_per_provider": 1})
    site.pm.configure("local", max_workers=1)
    return site


def job_file(site, worker, name):
    return site.pm.home / ".local/state/orca/hosts/local/jobs" / worker.job_id / name


def rewrite(path, **changes):
    path.write_text(json.dumps({**json.loads(path.read_text()), **changes}))


def test_a_worker_that_has_ended_in_any_way_counts_against_nothing(tight, local_client):
    def await_state(worker, state):
        wait_until(lambda: local_client.status(worker.session).jobs[0].state == state)

    def kill_outright(worker):
        for name, field in (("supervisor.json", "pin"), ("start.json", "main")):
            os.kill(json.loads(job_file(tight, worker, name).read_text())[field][0], signal.SIGKILL)

    await_state(tight.call(local_client, "exited", command="exit 3"), "failed")
    tight.call(local_client, "stopped")
    assert tight.refused(local_client, "next").exit_code == 75
    local_client.stop("stopped")
    killed = tight.call(local_client, "killed")
    kill_outright(killed)
    await_state(killed, "orphaned")
    # As after a reboot: the records say that it runs, and their pids are some other process's.
    rewrite(job_file(tight, tight.call(local_client, "rebooted"), "job.json"), boot_id="earlier")
    tight.call(local_client, "last")
    assert [path.stem for path in tight.lease_files()] == [key("last")]


def test_a_record_that_cannot_be_read_holds_its_name_and_lease(tight, local_client):
    tight.pm.configure("local", max_workers=9)
    job_file(tight, tight.call(local_client, "a"), "worker.json").write_text("{")
    assert "a: cannot be judged" in tight.refused(local_client, "b").message
    assert tight.refused(local_client, "a").code == "STATE_UNREADABLE"
    assert "cannot be read" in local_client.status("a").jobs[0].note
    local_client.stop("a")
    assert tight.call(local_client, "b").state == "running"


def test_a_damaged_exit_record_that_holds_a_name_is_named_with_its_cure(tight, local_client):
    ended = tight.call(local_client, "a", command="true")
    local_client.wait("a")
    local_client.cleanup("a", local_project=str(tight.project))
    damaged = job_file(tight, ended, "exit.json")
    damaged.write_text("{")
    refusal = tight.refused(local_client, "a")
    assert str(damaged) in refusal.message
    assert "orca-ctl stop a" in refusal.hint
    local_client.stop("a")
    assert tight.call(local_client, "a").state == "running"


def test_the_leases_of_the_older_scripts_and_of_other_hosts_count(tight, local_client):
    pm = tight.pm
    path = tight.root / ".git/orchestration/provider-leases" / key("backend:custom") / "old.json"

    def held(**fields):
        lease = {"provider": "backend:custom", "session": "old", "transport": "tmux", **fields}
        pm.write(path, json.dumps(lease))
        return count()

    def count():
        report = local_client.probe(local_project=str(tight.project))
        return {room.provider: room.held for room in report.providers}["backend:custom"]

    gone = pm.start("true")
    gone.wait()
    assert held(state="provisional", owner_pid=gone.pid) == 0
    assert held(state="provisional", owner_pid=os.getpid()) == 1
    os.utime(path, (1, 1))
    assert count() == 0
    assert held(state="active", resource_handle="old") == 0
    pm.tmux("new-session", "-ds", "old", "sleep 600")
    assert count() == 1
    assert held(state="active", transport="orca_terminal", resource_handle="t1") == 1

    elsewhere = ".local/state/orca/hosts/gpu9/jobs/old-1"
    pm.write(f"{elsewhere}/job.json", "{}")
    assert held(state="active", host="gpu9", job_id="old-1") == 1
    pm.write(f"{elsewhere}/exit.json", "{}")
    assert count() == 0

    pm.write(path, "half a le")
    error = tight.refused(local_client, "new")
    assert error.exit_code == 4
    assert f"{path}: cannot be judged" in error.message


def test_a_worker_that_is_done_and_idle_rests_until_it_is_sent_more(tight, local_client):
    """Its activity is written here as a hook would; tests/agents do this with the real agents."""
    first = tight.call(local_client, "first")
    agent = job_file(tight, first, "agent.json")
    Path(first.status_file).write_text('{"status": "Completed"}')
    assert tight.refused(local_client, "second").exit_code == 75
    rewrite(agent, activity="idle")
    assert not local_client.status("first").jobs[0].holds_slot
    tight.call(local_client, "second")
    with pytest.raises(OrcaError, match=r"1 of 1 leases held \(second\)") as raised:
        local_client.send("first", "one more thing")
    assert raised.value.exit_code == 4

    local_client.stop("second")
    local_client.send("first", "one more thing")
    rewrite(agent, activity="idle")
    (status,) = local_client.status("first").jobs
    assert (status.holds_slot, status.reported, status.report) == (True, None, {"status": "done"})
    assert tight.refused(local_client, "third").exit_code == 75


def test_a_rate_limited_provider_admits_nobody(site, local_client):
    site.pm.write(site.pm.config_dir / "other.settings.json", '{"env": {"OPENAI_API_KEY": "x"}}')
    agent = job_file(site, site.call(local_client, "a"), "agent.json")
    rewrite(agent, activity="rate_limited", retry_at=4e9)
    error = site.refused(local_client, "b")
    assert (error.code, error.exit_code) == ("PROVIDER_RATE_LIMITED", 4)
    assert site.call(local_client, "b", api_provider="other").provider == "other"
