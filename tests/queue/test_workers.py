"""Workers in the queue, with `custom` commands for agents."""

import json

import pytest

from node_agent.protocol.errors import OrcaError
from tests.support import repositories
from tests.support.waiting import wait_until
from tests.support.workers import IDLE, Site

NOTE = 'basename "$(git symbolic-ref HEAD)" >> ~/ran'
COMMIT = "git add -A && git commit -qm Work"
DONE = """echo '{"status": "done"}' > .orca-worker/STATUS.json"""


@pytest.fixture
def site(local, project):
    local.add_program("gh", "echo 'no GitHub here' >&2; exit 1")
    site = Site(local, local, project)
    site.configure_node(concurrency={"max_per_provider": 1, "worker_memory_bytes": 0})
    return site


@pytest.fixture
def spawn(site, queue):
    return lambda session, command=IDLE, **options: site.call(
        queue.client, session, command=command, **options
    )


def refusal(action, *arguments, **options):
    with pytest.raises(OrcaError) as raised:
        action(*arguments, **options)
    return raised.value


def test_tasks_and_values_make_workers_that_start_in_order_and_land(site, queue, spawn):
    site.pm.write("tasks/10.md", "last {word} ${x}")
    site.pm.write("tasks/2 first.md", "\ufefffirst {word}")
    site.pm.write("tasks/.DS_Store", "\0")
    own_file = '"$(basename "$(git symbolic-ref HEAD)")"'
    command = f'{NOTE}; {{ cat "$ORCA_TASK_FILE"; echo " "{{word}} $ORCA_MODEL; }} > {own_file}'
    options = {
        "command": f"{command}; {COMMIT}",
        "tasks": str(site.pm.home / "tasks"),
        "each": {"word": ["$(id) 'a'"], "model": ["small", "large"]},
        "verify_cmds": ["true"],
    }
    names = ["b-2-first-1", "b-2-first-2", "b-10-1", "b-10-2"]

    assert spawn("b", **options).queued.sweep.total == 4
    assert sorted(site.ledger()) == sorted(names)
    assert queue.wait("b") == {"b": "done"}
    assert spawn("b", **options).repeated

    assert queue.ran() == names
    assert "is a sweep" in refusal(queue.client.collect, "b").message
    landed = queue.client.land(names[::3], local_project=str(site.project))
    assert [one.problem for one in landed.workers] == [None, None]
    assert (site.project / names[0]).read_text() == "first $(id) 'a' $(id) 'a' small\n"
    assert (site.project / names[3]).read_text() == "last $(id) 'a' ${x} $(id) 'a' large\n"
    assert sorted(site.ledger()) == sorted(names[1:3])


def test_a_waiting_worker_keeps_its_name_base_and_secrets(site, queue, spawn):
    site.pm.write(site.project / ".worktreeinclude", ".env\n")
    site.pm.write(site.project / ".git/info/exclude", ".env\n")
    site.pm.write(site.project / ".env", "hunter3")
    spawn("holder", f"until test -e ~/go; do sleep 0.05; done; {NOTE}")
    base = repositories.commit(site.pm, site.project, {"unpushed": "x"})
    command = f"{NOTE}; echo $TOKEN $(cat .env) $(git rev-parse HEAD) >> ~/ran"
    spawn("next", command, enqueue=True, start_from="HEAD", remote_env={"TOKEN": "hunter2"})
    spawn("never", enqueue=True)

    queue.await_reason("next", "1 of 1 leases held (holder)")
    assert len(list(queue.directory.parent.glob("receipts/*.json"))) == 3
    assert refusal(spawn, "next").code == "SESSION_TAKEN"
    assert "still in the queue" in refusal(queue.client.collect, "next").message
    assert refusal(queue.client.cleanup, "never").code == "NOT_STARTED"
    assert queue.client.cleanup("never", force_with_reason="no need").state == "dropped"
    [secrets] = [path for path in queue.directory.rglob("*.json") if "hunter2" in path.read_text()]
    assert secrets.stat().st_mode & 0o777 == 0o600
    assert site.node.git(site.root, "for-each-ref", "--points-at", base, "refs/orca/queue")

    queue.kill_process()
    site.pm.ctl("status")  # Any new connection starts the process again.
    site.node.write("go", "")
    wait_until(lambda: not secrets.exists())
    assert queue.ran() == ["holder", "next", "hunter2", "hunter3", base]
    assert sorted(site.ledger()) == ["holder", "next"]


def test_the_policy_is_checked_again_at_the_start(site, queue, spawn):
    queue.add_blocker("first")
    spawn("late", after="first")
    policy = json.loads(site.node.policy_file.read_text()) | {"hosts": {"codex": ["codex"]}}
    site.node.write(site.node.policy_file, json.dumps(policy))
    queue.release("first")

    assert queue.wait("late") == {"late": "failed"}
    assert "could not start" in refusal(queue.client.collect, "late").message
    assert "late on local is forgotten" in site.pm.ctl("cleanup", "l*", cwd=site.project).stdout
    site.assert_workers(0)
    assert queue.status("late").needs_you is None


def test_a_retry_goes_on_in_the_worktree_and_a_later_worker_starts_from_the_result(
    site, queue, spawn
):
    # A live `custom` worker keeps its lease when it is done, since nothing shows that it is idle.
    site.configure_node(concurrency={"max_per_provider": 2, "worker_memory_bytes": 0})
    work = f"echo try >> tries; {COMMIT}; {DONE}; {IDLE}"
    spawn("a", work, retries=1, verify_cmds=["test $(wc -l < tries) = 3"])
    spawn("b", f"cp tries copy; {COMMIT}", after="a", start_from="a")

    assert queue.wait("a", "b") == {"a": "failed", "b": "blocked"}
    assert queue.status("a").queue.attempt == 2
    site.pm.ctl("retry", "[a]")

    assert queue.wait("a", "b") == {"a": "done", "b": "done"}
    collected = queue.client.collect("b")
    assert collected.commits_ahead == 1
    assert site.pm.git(site.project, "show", f"{collected.ref}:copy").split() == ["try"] * 3


def test_cleaning_up_a_worker_that_failed_its_check_releases_nothing(queue, spawn):
    spawn("bad", f"touch file; {COMMIT}", verify_cmds=["false"])
    queue.add("later", after="bad")
    assert queue.wait("bad") == {"bad": "failed"}
    queue.client.cleanup("bad")
    assert queue.status("later").queue.is_held and not queue.ran()


def test_the_pms_limit_and_a_quota_reset_are_noticed_with_no_controller(site, queue, spawn):
    summary = site.node.home / "quota.json"
    lanes = {"lane": {"providers": ["backend:custom"]}}
    routing = {"enabled": True, "summary_path": summary, "lanes": lanes}
    site.configure_node(concurrency={"worker_memory_bytes": 0}, quota_aware_routing=routing)
    site.pm.configure("local", max_workers=1)
    command = f"{NOTE}; until test -e ~/go; do sleep 0.05; done"
    site.spawn("q", "--each", "n=1,2", command=command)
    queue.await_reason("q-1", "no quota summary")

    now = site.node.run("date", "-u", "+%FT%TZ").stdout.strip()
    reading = {"generated_at": now, "lanes": {"lane": {"remaining_percent": 90}}}
    site.node.write(summary, json.dumps(reading))
    wait_until(lambda: queue.ran() == ["q-1"])
    queue.await_reason("q-2", "max_workers is 1")
    site.node.write("go", "")
    wait_until(lambda: queue.ran() == ["q-1", "q-2"])


def test_what_could_never_start_is_refused_with_nothing_queued(site, queue, spawn):
    site.pm.write("twins/a.md", "one")
    site.pm.write("twins/A.txt", "two")
    site.node.git(site.root, "branch", "node-local/w-2")
    for options, words in [
        ({"tasks": str(site.pm.home / "twins")}, "one name"),
        ({"tasks": str(site.pm.home / "none")}, "cannot be listed"),
        ({"each": {"n": range(1001)}}, "the limit is 1,000"),
        ({"each": {"n": ["a b"]}, "verify_cmds": ["test {n}"]}, "in a verify command"),
        ({"each": {"backend": ["custom", "nobody"]}}, "nobody"),
        ({"each": {"n": [1, 2]}}, "already has the branch"),
        ({"after": "nothing"}, "nothing on this node"),
        ({"enqueue": True, "resume": True}, "cannot be queued"),
    ]:
        assert words in refusal(spawn, "w", **options).message
    assert not site.ledger() and not list(queue.directory.glob("open/*"))
    assert not site.node.git(site.root, "for-each-ref", "refs/orca/queue")


def test_a_time_limit_stops_a_worker(queue, spawn):
    assert spawn("slow", time_limit="1s").queued is None
    queue.wait("slow")
    assert queue.status("slow").needs_you.reason == "time_limit"


def test_auto_queues_on_a_full_node_and_a_repeat_finds_it(site, queue, spawn):
    spawn("holder")
    words = ("spawn", "try", "-n", "auto", "--each", "backend=custom,custom", "--command", IDLE)
    assert "try queued on local" in site.pm.ctl(*words, cwd=site.project).stdout
    assert "had been queued already" in site.pm.ctl(*words, cwd=site.project).stdout
    assert sorted(site.ledger()) == ["holder", "try-1", "try-2"]
