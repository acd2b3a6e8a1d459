"""Order, dependencies, retries and stopping, on a real node."""

import pytest

from controller import OrcaError
from tests.support.waiting import wait_until


def test_entries_wait_in_order_and_start_by_themselves(queue, pm):
    queue.set_max_jobs(1)
    queue.add_blocker("first")
    queue.add("plain")
    queue.add("dropped")
    said = pm.ctl("launch", "urgent", "--priority", "5", "--", "echo urgent >> ran").stdout
    assert "urgent queued on local" in said and "#1 in the queue" in said

    plain = queue.await_reason("plain", "concurrency.max_jobs is 1")
    assert (plain.state, plain.queue.position, plain.needs_you) == ("queued", 2, None)
    rows = [line.split()[0] for line in pm.ctl("status").stdout.splitlines() if " queued" in line]
    assert rows == ["urgent", "plain", "dropped"]
    with pytest.raises(OrcaError, match=r"SESSION_IN_USE.*queued"):
        queue.client.launch("plain", "true")
    assert queue.client.launch("plain", "echo plain >> ran", enqueue=True).repeated

    assert "took dropped on local out of the queue" in pm.ctl("stop", "dropped").stdout
    assert len(queue.processes()) == 1
    queue.release("first")
    assert queue.wait("plain", "dropped") == {"plain": "done", "dropped": "stopped"}
    assert queue.ran() == ["first", "urgent", "plain"]
    wait_until(lambda: not queue.processes(), "the process to end with the queue")


def test_a_failure_holds_what_comes_after_it_until_a_retry_succeeds(queue, pm):
    queue.client.launch("make", "echo try; test -e fixed | cat", env={"TOKEN": "s3cret"})
    queue.add("use", after="ma*")
    queue.add("tidy", after_any="make")
    assert queue.wait("use", "tidy") == {"use": "blocked", "tidy": "done"}
    held = queue.status("use")
    assert (held.state, held.needs_you.reason) == ("queued", "held")
    assert "orca-ctl retry make" in held.needs_you.message

    assert "--env TOKEN=" in pm.ctl("retry", "make", code=1).stderr
    queue.machine.write("fixed", "")
    pm.ctl("retry", "make", "--env", "TOKEN=s3cret")
    assert queue.wait("use") == {"use": "done"}
    attempts = queue.client.status("make").jobs
    assert [bool(job.failed_stage) for job in attempts] == [False, True]
    assert all("try" in open(job.log_path).read() for job in attempts)  # noqa: SIM115


def test_a_wait_lasts_through_retries_and_secrets_last_no_longer(queue):
    script = 'echo "$TOKEN" >> ran; echo attempt; [ $(wc -l < ran) = 3 ]'
    queue.set_max_jobs(1)
    queue.add("slot-holder", "sleep 600")
    queue.add("flaky", script, retries=5, env={"TOKEN": "s3cret"}, log_path="flaky.log")

    def files_with_secret():
        files = [path for path in queue.directory.parent.rglob("*") if path.is_file()]
        return [path for path in files if b"s3cret" in path.read_bytes()]

    assert [path.stat().st_mode & 0o777 for path in files_with_secret()] == [0o600]
    queue.client.stop("slot-holder")
    assert queue.wait("flaky") == {"flaky": "done"}
    assert queue.ran() == ["s3cret"] * 3
    assert (queue.home / "flaky.log").read_text().splitlines().count("attempt") == 3
    assert queue.status("flaky").queue.attempt == 3
    wait_until(lambda: not queue.processes())
    assert files_with_secret() == []


def test_a_time_limit_is_a_stop_with_grace_that_counts_as_a_failure(queue):
    script = "trap 'echo saved >> ran; exit' TERM; while :; do sleep 0.05; done"
    assert queue.client.launch("slow", script, time_limit="1s").job.queue is None
    queue.add("next", after="slow")
    assert queue.wait("slow", "next") == {"slow": "stopped", "next": "blocked"}
    slow = queue.status("slow")
    assert (slow.time_limit_reached, slow.needs_you.reason) == (True, "time_limit")
    assert "time limit of 1s" in slow.note
    assert queue.ran() == ["saved"]


def test_a_sweep_is_one_row_and_pauses_if_its_first_points_fail(queue, pm):
    queue.set_max_jobs(1)
    each = {"a": ["1", "2"], "b": ["x", "y", "z"]}
    queue.add("sw", "test -e fixed && echo $a$b >> ran", each=each)
    queue.add("report", after="sw-*")
    assert queue.wait("sw") == {"sw": "blocked"}
    rows = {job.session: job for job in queue.client.status().jobs}
    assert set(rows) == {"sw", "report"}
    assert (rows["sw"].sweep.failed, rows["sw"].sweep.queued) == (3, 3)
    assert "paused" in rows["sw"].needs_you.message
    assert queue.status("sw-5").queue.values == {"a": "2", "b": "y"}

    queue.client.stop("sw-6")
    queue.machine.write("fixed", "")
    assert queue.client.retry("sw").queued == 4
    assert queue.wait("report") == {"report": "done"}
    assert queue.ran() == ["1x", "1y", "1z", "2x", "2y", "2z", "report"]
    assert "6 points: 6 succeeded" in pm.ctl("status").stdout


def test_stopping_a_sweep_ends_its_jobs_and_retries_none(queue):
    queue.set_max_jobs(2)
    queue.add("sw", "echo $n >> ran; sleep 600", each={"n": list("abcde")}, retries=3)
    wait_until(lambda: len(queue.ran()) == 2)
    stopped = queue.client.stop("sw")
    assert (stopped.was_running, stopped.cancelled, stopped.state) == (True, 3, "stopped")
    wait_until(lambda: not queue.processes())
    assert queue.status("sw").sweep.stopped == 5
    assert sorted(queue.ran()) == ["a", "b"]


def test_what_could_never_start_is_refused_with_nothing_queued(queue):
    queue.client.launch("base", "false")
    queue.add("waiter", after="base")
    assert queue.wait("waiter") == {"waiter": "blocked"}
    refused = [
        ("NO_SUCH_SESSION", "x", {"after": "typo"}),
        ("NO_SUCH_SESSION", "x", {"after_any": "typo-*"}),
        ("DEPENDENCY_CYCLE", "x", {"after": "x"}),
        ("DEPENDENCY_CYCLE.*base after waiter after base", "base", {"after": "waiter"}),
        ("TOO_LARGE", "x", {"each": {"a": ["1"] * 101, "b": ["2"] * 100}}),
        ("GPUS_UNAVAILABLE", "x", {"gpus": 1}),
        ("NOT_FOUND", "x", {"workdir": "nowhere"}),
        ("USAGE.*duration", "x", {"time_limit": "soon"}),
        ("USAGE.*name", "x" * 79, {"each": {"n": ["1"]}}),
        ("SESSION_IN_USE", "waiter", {}),
        ("LOG_EXISTS", "x", {"log_path": ".profile"}),
    ]
    for message, session, options in refused:
        with pytest.raises(OrcaError, match=message):
            queue.add(session, **options)
    assert {job.session for job in queue.client.status().jobs} == {"base", "waiter"}

    queue.add("lost", after_any="base", workdir="nowhere")
    assert queue.wait("lost") == {"lost": "failed"}
    assert "could not start" in queue.status("lost").needs_you.message


def test_a_retry_never_adds_to_a_file_that_no_attempt_wrote(queue):
    queue.set_max_jobs(1)
    queue.add("slot-holder", "sleep 600")
    queue.add("late", log_path="notes.txt", retries=1)
    notes = queue.machine.write("notes.txt", "mine\n")
    queue.client.set_config("concurrency.max_jobs", "0")  # No limit, so it passes the holder.
    assert queue.wait("late") == {"late": "failed"}
    assert notes.read_text() == "mine\n"

    notes.unlink()
    queue.machine.orca_node("retry", "late")
    assert queue.wait("late") == {"late": "done"}


def test_a_submissions_place_follows_changes_that_its_server_did_not_make(queue):
    queue.set_max_jobs(1)
    queue.add("slot-holder", "sleep 600")
    queue.add("sweep", each={"i": [1, 2, 3]})
    queue.await_reason("sweep", "job slot")
    assert queue.add("fourth").queue.position == 4
    queue.machine.ctl("stop", "-n", "local", "sweep-1", "sweep-2")
    assert queue.add("third").queue.position == 3
    assert queue.add("first", priority=1).queue.position == 1
