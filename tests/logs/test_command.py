"""`logs`, on real jobs in real tmux."""

import json
import os
import pty
import select
import signal

from tests.support.capped import capped_ctl
from tests.support.waiting import wait_until


def wait_for(name):
    return f"until [ -e {name} ]; do sleep 0.05; done"


def read_until(fd, wanted):
    said = bytearray()

    def has_come():
        while wanted not in said and select.select([fd], [], [], 0)[0]:
            chunk = os.read(fd, 1 << 16)
            assert chunk, f"the output ended with {bytes(said[-300:])}"
            said.extend(chunk)
        return wanted in said

    wait_until(has_come, wanted)
    return bytes(said)


def test_tail_errors_and_screen(local, local_client):
    output = r"\033]0;title\007\033[31m[bold]red\033[0m\nValueError: bad\n\r1%%\r2%%"
    local_client.launch("train", f"printf '{output}'; {wait_for('go')}")
    lines = ["[bold]red", "ValueError: bad", "2%"]
    wait_until(lambda: local_client.screen("train").lines[-3:] == lines)
    wait_until(lambda: local_client.log_errors("train").events)

    tail = local.ctl("logs", "train", "-n", "local", "--tail", 3)
    assert tail.stdout.splitlines() == lines
    assert local_client.logs("train").log_path in tail.stderr
    errors = local.ctl("logs", "train", "-n", "local", "--errors").stdout
    assert errors.split()[1:] == ["error", "ValueError:", "bad"]
    assert local.ctl("logs", "train", "-n", "local", "--screen").stdout.splitlines()[-3:] == lines

    local.write("go", "")
    end = local.ctl_json("logs", "train", "-n", "local", "--follow")
    assert (end["state"], end["lines"][1:4]) == ("succeeded", lines)
    refusals = [("train", "--screen"), ("nothing",)]
    codes = [local.ctl_json("logs", "-n", "local", *words, code=1) for words in refusals]
    assert [reply["error"]["code"] for reply in codes] == ["NO_TERMINAL", "NO_SUCH_SESSION"]


def test_following_over_dropped_links_loses_and_repeats_nothing(sandbox, pm):
    node = sandbox.add_node(relay=True)
    script = f"for n in 1 2 3; do echo ready; {wait_for('go$n')}; seq 100000; done; exit 3"
    lines = []

    def take(update):
        lines.extend(update.lines)
        if "ready" in update.lines:
            burst = lines.count("ready")
            node.relay.cut_after(down=170_000 * burst)
            node.write(f"go{burst}", "")

    with pm.client(node.name) as client:
        client.launch("train", script)
        end = client.follow("train", take)

    assert (end.state, end.exit_code, node.relay.cuts) == ("failed", 3, 3)
    assert lines[1:-1] == ["ready", *map(str, range(1, 100_001))] * 3
    assert f"{node.name} is back" in client.notes


def test_following_outlasts_a_node_that_is_down_and_stays_with_its_job(pm, node, client):
    client.launch("train", f"echo first; {wait_for('go')}; echo last")
    following = pm.start("orca-ctl", "logs", "train", "-n", node.name, "-f")
    said = read_until(following.stdout.fileno(), b"first\n")

    following.send_signal(signal.SIGSTOP)
    node.stop_sshd()
    node.start_sshd()
    node.write("go", "")
    wait_until(lambda: client.logs("train").state == "succeeded")
    client.launch("train", "echo another job")
    node.stop_sshd()
    following.send_signal(signal.SIGCONT)
    read_until(following.stderr.fileno(), b"trying again")
    node.start_sshd()

    rest, notes = following.communicate(timeout=120)
    assert (said + rest).splitlines()[1:-1] == [b"first", b"last"]
    assert (following.returncode, notes.splitlines()[-1]) == (0, b"train: succeeded (exit code 0)")


def test_on_a_terminal_a_bar_is_redrawn_in_place(local, local_client):
    local_client.launch("train", rf"printf '\r\033[2J 1%%'; {wait_for('go')}; printf '\r 2%%\n'")
    ours, theirs = pty.openpty()
    with open(ours, "rb"), open(theirs, "rb"):
        following = local.start("orca-ctl", "logs", "train", "-n", "local", "-f", stdout=theirs)
        said = read_until(ours, b" 1%")
        local.write("go", "")
        said += read_until(ours, b"exit_code=0")
        assert following.wait(60) == 0
    assert b"\r\x1b[K 2%\r\n" in said
    assert b"\x1b[2J" not in said


def test_the_log_of_a_job_of_remote_fleets(local, local_client):
    job_id = "old-20260101T000000Z-0123abcd"
    log = local.write("old.log", "one\nValueError: two\n")
    listed = {"job_id": job_id, "session": "old", "workdir": "/", "started_at": "2026"}
    listed |= {"log_path": str(log), "status_path": f"{log}.remote-fleet-status.json"}
    local.write(f".local/state/remote-fleet/jobs/{job_id}.json", json.dumps(listed))
    local.tmux("new-session", "-d", "-s", "old", "sleep 600")
    local.tmux("set-option", "-t", "old", "@remote_fleet_job_id", job_id)

    tail = local_client.logs("old")
    assert (tail.state, tail.lines) == ("running", ["one", "ValueError: two"])
    assert [event.msg for event in local_client.log_errors("old").events] == ["ValueError: two"]

    outcome = {"exit_code": 1, "finished_at": "2026", "job_id": job_id, "session": "old"}
    end = local_client.follow(
        "old", lambda _: local.write(listed["status_path"], json.dumps(outcome))
    )
    assert (end.state, end.exit_code) == ("failed", 1)


def test_the_largest_tails_of_a_5_gb_log_fit_a_memory_cap(local, local_client):
    with open(local.home / "huge.log", "wb") as log:
        log.seek(5 << 30)
        log.write(b"x" * (8 << 20) + b"\n")
    script = "yes ERROR $(printf %01100d 0) | head -2500 | cat -n"
    local_client.launch("train", script, log_path="huge.log", append_log=True)
    local_client.follow("train", lambda _: None, lines=0)

    def logs(*options, code=0):
        return capped_ctl(local, "logs", "train", "-n", "local", *options, code=code)

    tail = logs("--tail", 2000, "--json").json
    assert (len(tail["lines"]), tail["truncated"]) == (2000, True)
    assert len(logs("--tail", 2000, "--errors", "--json").json["events"]) > 500
    assert len(logs("--tail", 2000, "--follow").stdout.splitlines()) == 2000
    logs("--tail", 2001, code=64)
