"""`notify_command`, and the manual's recipes as they are written, against loopback servers."""

import email
import json
import re
import socketserver
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler

from node_agent.events import notifying, places, recording
from node_agent.events.rows import Subject
from node_agent.protocol.jobs import JobStatus
from tests.support import outside
from tests.support.events import await_written, events, kinds, written
from tests.support.waiting import wait_until
from tests.support.workers import Site

PAGE = (outside.CHECKOUT / "docs/events.md").read_text()
NTFY, SLACK, MAIL = re.findall(r"```sh\n(.*?)```", PAGE, re.DOTALL)


class Web(BaseHTTPRequestHandler):
    def do_POST(self):
        body = self.rfile.read(int(self.headers["Content-Length"])).decode()
        self.server.received.append((self.path, self.headers["Content-Type"], body))
        self.send_response(self.server.refusals.pop() if self.server.refusals else 200)
        self.end_headers()

    def log_message(self, *_):
        pass


class Smtp(socketserver.StreamRequestHandler):
    def handle(self):
        self.wfile.write(b"220 ready\r\n")
        for line in self.rfile:
            if line.startswith(b"DATA"):
                self.wfile.write(b"354 go on\r\n")
                self.server.received.append(b"".join(iter(self.rfile.readline, b".\r\n")))
            self.wfile.write(b"221 bye\r\n" if line.startswith(b"QUIT") else b"250 ok\r\n")


@contextmanager
def serving(pm, recipe, handler):
    """Follow a recipe, with a loopback server in place of the service that it names."""
    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), handler) as server:
        server.received, server.refusals = [], []
        threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
        here = rf"\1://127.0.0.1:{server.server_address[1]}"
        command, count = re.subn(r"(http|smtp)s://[\w.]+", here, recipe)
        assert count == command.count("://") == 1
        pm.sh(command)
        try:
            yield server
        finally:
            server.shutdown()


def test_a_notification_arrives_with_no_controller_running_and_a_refused_one_is_retried(pm, node):
    with serving(pm, NTFY, Web) as ntfy:
        ntfy.refusals.append(503)
        pm.ctl("launch", "train", "--", "until [ -e go ]; do sleep 0.1; done; exit 3")
        node.stop_sshd()
        node.write("go", "")
        wait_until(lambda: len(ntfy.received) == 2)

    message = ("/your-secret-topic", "train on gpu1: failed: exit code 3\n")
    assert [(path, body) for path, _, body in ntfy.received] == [message, message]


def test_the_recipes_for_slack_and_mail(pm, node, project):
    report = json.dumps({"status": "blocked", "blocker": '<!channel> "é" & \\'})
    node.write("report", report)
    with serving(pm, SLACK, Web) as slack:
        command = "cp ~/report .orca-worker/STATUS.json; exec sleep 600"
        Site(pm, node, project).spawn("fix", command=command)
        path, content_type, body = wait_until(lambda: slack.received)[0]
    assert (path, content_type) == ("/services/T000/B000/XXXX", "application/json")
    assert json.loads(body) == {"text": 'fix on gpu1: needs you: &lt;!channel&gt; "é" &amp; \\'}

    with serving(pm, MAIL, Smtp) as smtp:
        assert "a test was sent" in pm.ctl("doctor", "--test-notify").stdout
    (message,) = map(email.message_from_bytes, smtp.received)
    assert (message["To"], message["Subject"].split()) == ("you@example.org", ["gpu1", "test"])
    assert message.get_payload().strip() == "gpu1: test: notify_command works"


def test_a_sweep_sends_its_first_failure_and_one_summary(local):
    pm, told = local, local.home / "told"
    pm.ctl("config", "set", "-n", "local", "notify_command", "cat >> told")
    pm.ctl("launch", "sw", "--each", "code=0,1,0,1,1,0", "--", "exit {code}")
    await_written(pm, "sw", "queued", "started", "failed")
    wait_until(lambda: told.exists() and "6 points" in told.read_text())

    first, summary = map(json.loads, told.read_text().splitlines())
    assert (first["sweep"], first["kind"], first["exit_code"]) == ("sw", "failed", 1)
    assert (summary["session"], summary["message"]) == ("sw", "6 points: 3 succeeded, 3 failed")
    found = events(pm)
    assert len(found) == 3 + 2 * 6 and sum(event["notable"] for event in found) == 2
    assert written(pm)[-1]["session"] == "sw"
    waited = pm.ctl_json("wait", "--any", code=2)["jobs"]
    assert [one["session"] for one in waited] == ["sw"]


def test_a_sweep_with_a_stopped_point_still_sends_its_summary(local):
    pm, told = local, local.write("told", "")
    pm.ctl("config", "set", "-n", "local", "notify_command", "printenv ORCA_EVENT_SUMMARY >> told")
    pm.ctl("launch", "sw", "--each", "seconds=0,600", "--", "sleep {seconds}")
    await_written(pm, "sw-1", "started", "done")
    pm.ctl("stop", "sw-2")

    assert wait_until(told.read_text) == "sw on local: stopped: 2 points: 1 succeeded, 1 stopped\n"


def test_a_stuck_or_failing_command_delays_no_job_and_shows_in_doctor(local):
    pm = local

    def findings(*words, code=0):
        (node,) = pm.ctl_json("doctor", *words, code=code)["nodes"]
        return [(f["status"], f["message"]) for f in node["findings"] if f["check"] == "notify"]

    assert "is not set" in findings("--test-notify", code=3)[0][1]
    pm.ctl("config", "set", "-n", "local", "notify_command", "exit 9")
    assert findings("--test-notify", code=3) == [("problem", "the test failed: exit code 9")]
    command = "touch began; until [ -e go ]; do sleep 0.1; done; test -e fixed && cat >> told ||"
    command += " { echo 'no such hook https://example.invalid/hooks/hunter2' >&2; exit 7; }"
    pm.ctl("config", "set", "-n", "local", "notify_command", command)
    for name in ("one", "two"):
        pm.ctl("launch", name, "--", "true")
        assert pm.ctl_json("wait", name)["jobs"][0]["job"]["leftovers"] == []
        wait_until((pm.home / "began").exists)
    wait_until(lambda: "done" in kinds(written(pm), "two"))
    pm.write("go", "")

    (message,) = wait_until(lambda: [text for _, text in findings() if "exit code 7" in text])
    assert message.endswith("exit code 7: no such hook https://example.invalid[hidden]")
    pm.write("fixed", "")
    told = pm.home / "told"
    wait_until(lambda: told.exists() and told.read_text().count("\n") == 2)
    assert [json.loads(line)["session"] for line in told.read_text().splitlines()] == ["one", "two"]
    wait_until(lambda: findings()[0][0] == "ok")


def test_a_hanging_command_is_ended_given_up_and_followed_by_the_next(pm, monkeypatch):
    hangs = 'echo "$ORCA_EVENT_SESSION" >> tries; [ "$ORCA_EVENT_SESSION" = b ] || sleep 600'
    pm.write(pm.config_file, json.dumps({"notify_command": hangs}))
    monkeypatch.setattr(notifying, "COMMAND_SECONDS", 3)
    monkeypatch.setattr(notifying, "RETRY_PAUSES", [0.01])
    monkeypatch.setattr("node_agent.events.notify_process.start", lambda _: None)
    with pm.in_process():
        journal = places.everywhere()[0]

        def fail(name):
            row = JobStatus(node="", session=name, job_id=name, state="unknown")
            recording.record(Subject(journal, name, lambda: row))
            notifying.finish(journal)
            return notifying.read_deliveries(journal)

        after_a, after_b = fail("a"), fail("b")

    assert (after_a.given_up, after_a.failure) == (1, "it did not finish within 3 s")
    assert (after_b.failure, (pm.home / "tries").read_text().split()) == (None, ["a", "a", "b"])
