"""A sandboxed worker's life: what asks for the sandbox, what keeps it, and what it leaves us."""

import json
import os
import socket
from pathlib import Path

import pytest

from controller.repository import project_file
from node_agent.system.store import beneath
from tests.agents.test_answers import asking
from tests.sandbox.targets import COMMAND, reachable
from tests.support import release_0_1
from tests.support.model_server import Say
from tests.support.waiting import wait_until
from tests.support.workers import Site, spawn_words

CONFINED = "! touch ~/escaped"


def test_each_setting_asks_for_it_and_the_queue_keeps_it(local, local_client, project):
    site = Site(local, local, project)
    site.configure_node(concurrency={"max_per_provider": 10})

    def level(session, **choices):
        return site.call(local_client, session, command="true", **choices).sandbox

    local.write(project / project_file.NAME, "sandbox = true")
    assert level("by-project") == "bubblewrap"
    assert "sandbox hides" in site.refused(local_client, "pr", pr=True).message
    site.configure_node(defaults={"sandbox": False})
    assert level("plain") is None
    local_client.wait("plain")
    assert (
        "cannot be put in one"
        in site.refused(local_client, "plain", resume=True, sandbox=True).message
    )
    local.write(project / project_file.NAME, 'sandbox_writable = ["~/"]')
    assert site.refused(local_client, "wider").code == "BAD_CONFIG"
    local.write(project / project_file.NAME, "")
    site.configure_node(defaults={"sandbox": True})
    assert level("by-pm") == "bubblewrap"

    site.configure_node(defaults={}, sandbox=True)
    twice = f"{CONFINED} && test -e tried || ! touch tried"
    site.call(local_client, "by-node", command=twice, retries=1)
    ended = local.ctl_json("wait", "by-node")["jobs"][0]["job"]
    assert (ended["state"], ended["sandbox"]) == ("succeeded", "bubblewrap")
    assert not (local.home / "escaped").exists()


def test_an_ordinary_user_is_confined_and_a_stop_gives_its_grace(
    sandbox, pm, project, targets, support
):
    node = sandbox.add_node(unprivileged=True)
    node.write(".gitconfig", "[safe]\ndirectory = *\n", append=True)
    site = Site(pm, node, project)
    tried = targets(node, site.root)
    site.configure_node(sandbox_writable=["~/.cache/pip"])
    saving = "import signal as s, time\n"
    saving += "s.signal(s.SIGINT, lambda *_: open('interrupted', 'w'))\n"
    saving += "s.signal(s.SIGTERM, lambda *_: (time.sleep(1), open('saved', 'w'), exit(7)))\n"
    node.write("saving.py", f"{saving}open('ready', 'w')\ntime.sleep(600)")

    command = f"{COMMAND}; exec python3 ~/saving.py"
    tree = Path(site.spawn("fix", "--sandbox", command=command)["worktree"])

    assert tried.reached_from(tree) == reachable("bubblewrap", support.landlock_abi)
    wait_until((tree / "ready").exists)
    pm.ctl("send", "fix", "--keys", "C-c")
    wait_until((tree / "interrupted").exists)
    stopped = pm.ctl_json("stop", "fix")
    assert (stopped["was_running"], stopped["sigkilled_pgids"]) == (True, [])
    assert (tree / "saved").exists()
    assert pm.ctl_json("status", "fix")["jobs"][0]["program_exit_code"] == 7


def test_a_library_in_the_tree_is_not_loaded_outside(local, local_client, project):
    """An empty entry means the current directory. This library stops whatever loads it."""
    local.set_env(LD_LIBRARY_PATH="/usr/local/cuda/lib64:")
    site = Site(local, local, project)
    site.call(local_client, "fix", sandbox=True, command="echo broken > libm.so.6")
    assert local_client.wait("fix").jobs[0].job.exit_code == 0

    site.call(local_client, "fix", resume=True, command="true")

    assert local_client.wait("fix").jobs[0].job.exit_code == 0
    local.ctl("run", "--in", "fix", "--", "test -e libm.so.6")


def test_release_0_1_reads_the_settings_and_does_not_resume_it(pm, node, project):
    release_0_1.add_to(pm)
    site = Site(pm, node, project)
    site.configure_node(sandbox=True, sandbox_writable=["~/.cache/pip"])
    pm.ctl("config", "set", "defaults.sandbox", "true")
    policy = json.loads(node.policy_file.read_text())
    node.write(node.policy_file, json.dumps(policy | {"require_sandbox": True}))
    site.spawn("fix", command=CONFINED)
    pm.ctl("wait", "fix")

    def old(*words, **options):
        return pm.run(release_0_1.PROGRAM, "--json", *words, cwd=project, **options).json

    assert old("config", "get", "-n", node.name, "concurrency.max_per_provider")["value"] == 3
    refusal = old(*spawn_words(node, "fix", "--resume", command=CONFINED), code=None)["error"]
    assert "agent-plan.json" in refusal["message"] and "sandbox" in refusal["message"]
    assert not (node.home / "escaped").exists()


def test_cleanup_drops_the_temporary_files_and_gc_the_rest(local, local_client, project):
    site = Site(local, local, project)
    site.call(local_client, "fix", sandbox=True, command='touch "$TMPDIR/large"')
    local_client.wait("fix")
    (large,) = local.home.glob(".local/state/orca/sandboxes/*/tmp/large")
    site.call(local_client, "fix", resume=True, command='test -e "$TMPDIR/large"')
    assert local_client.wait("fix").jobs[0].job.exit_code == 0
    local.ctl("gc", "--execute", "--older-than", "0")
    assert large.exists()

    local.ctl("cleanup", "fix", "--force-with-reason", "tested", cwd=project)
    assert not large.exists() and large.parent.parent.exists()
    local.ctl("gc", "--execute", "--older-than", "0")
    assert not large.parent.parent.exists()


def test_links_and_fifos_that_the_worker_leaves_lead_nowhere(node, model, hire):
    """The test plants them from outside, in places that the worker can write."""
    worker = hire("claude-code")
    script = model.script("work", Say("Begun."))
    worker.spawn("--prompt", "work", "--sandbox")
    worker.reaches(activity="idle", last_message="Begun.")
    tree, (hooks,) = worker.worktree, node.home.glob(".local/state/orca/sandboxes/*/hooks-*")
    (transcript,) = hooks.parent.glob("home/.claude/projects/*/*.jsonl")
    (session,) = hooks.parent.glob("home/.claude/sessions/*.json")
    private = node.write("private/STATUS.json", '{"status": "done", "phase": "secret"}').parent
    other = node.write("private/other.jsonl", transcript.read_text().replace("Begun.", "secret"))

    for path in (hooks.parent / "home/.claude/keybindings.json", hooks / "claude-status.json"):
        path.unlink(missing_ok=True)
        os.mkfifo(path)
    script.add(asking("claude-code", "Which colour?"), Say("Heard."))
    worker.ctl("send", "Go on.")
    worker.reaches(activity="needs_input")
    worker.ctl("answer", "2")
    worker.reaches(activity="idle", last_message="Heard.")
    worker.ctl("usage")

    for named in (other, f"{hooks}/{os.path.relpath(other, hooks)}"):
        event = {
            "hook_event_name": "SessionStart",
            "session_id": "x",
            "transcript_path": str(named),
        }
        with socket.socket(socket.AF_UNIX) as client:
            directory = os.open(hooks, os.O_PATH)
            client.connect(f"/proc/self/fd/{directory}/socket")
            os.close(directory)
            client.sendall(f"event {session.stem}\n{json.dumps(event)}".encode())
            client.shutdown(socket.SHUT_WR)
            client.recv(1)
        shown = worker.ctl("transcript").stdout
        assert "Heard." in shown and "secret" not in shown
    worker.ctl("stop")
    transcript.unlink()
    transcript.symlink_to(other)
    refused = worker.ctl("transcript", code=None)
    assert "symbolic link" in refused.stderr and "secret" not in refused.stdout

    (tree / ".orca-worker").rename(tree / "moved")
    (tree / ".orca-worker").symlink_to(private)
    assert (worker.status().report, worker.status().reported) == (None, None)
    assert worker.spawn("--resume", code=None).returncode
    assert {path.name for path in private.iterdir()} == {"STATUS.json", "other.jsonl"}


def test_nothing_but_a_plain_file_is_opened_beneath_a_root(tmp_path):
    root, outside = tmp_path / "root", tmp_path / "outside"
    root.mkdir()
    outside.write_text("secret")
    os.mkfifo(root / "fifo")
    (root / "link").symlink_to(outside)
    (root / "up").symlink_to(tmp_path)

    for name in ("fifo", "link", "up/outside", "../outside", "fifo/x"):
        with pytest.raises(OSError):
            beneath.open_file(str(root), f"{root}/{name}")
    with pytest.raises(OSError):
        beneath.write_file(str(root), f"{root}/up/outside", b"planted")
    beneath.write_file(str(root), f"{root}/link", b"own")

    assert (outside.read_text(), (root / "link").read_text()) == ("secret", "own")
