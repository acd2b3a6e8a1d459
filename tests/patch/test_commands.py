"""The command line and the client, through a real sshd and the built archive."""

import re
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress

import psutil
import pytest

from controller.client import patches
from node_agent.protocol.errors import OrcaError
from tests.patch.helpers import Tree, envelope, sha256, update
from tests.support.waiting import wait_until

APPEND = update("f", "+more")
# Runs the node's server, which stops itself the first time that it is about to replace `work/b`.
STOP_BEFORE_B = """
import os, runpy, signal, sys

marker = os.path.expanduser("~/stopped")

def audit(event, arguments):
    if event == "os.rename" and arguments[1].endswith("work/b") and not os.path.lexists(marker):
        os.symlink(str(os.getpid()), marker)
        os.kill(os.getpid(), signal.SIGSTOP)

sys.addaudithook(audit)
del sys.argv[0]
runpy.run_path(sys.argv[0], run_name="__main__")
"""


def test_dry_run_apply_conflict_and_rollback(pm, node):
    file = node.write("work/train.py", "epochs = 3\r\nlr = 1e-3\r\n")
    patch = ["patch", "-n", "gpu1", "--workdir", "~/work"]
    text = update("train.py", " epochs = 3", "-lr = 1e-3", "+lr = 3e-4")
    saved_on_windows = pm.write("fix.patch", "\ufeff" + text.replace("\n", "\r\n"))
    diff = pm.ctl(*patch, "--dry-run", input=text).stdout
    assert diff.startswith("diff --git") and diff.endswith("-lr = 1e-3\r\n+lr = 3e-4\r\n")

    stale = pm.ctl_json(*patch, "--expect", "train.py=absent", input=text, code=1)
    assert (stale["state"], stale["error"]["code"]) == ("conflict", "PATCH_FILE_CHANGED")
    applied = pm.ctl(*patch, saved_on_windows, "--expect", f"train.py={sha256(file.read_bytes())}")
    (patch_id,) = re.findall(r"next: orca-ctl rollback (\w+) -n gpu1", applied.stderr)
    assert applied.stdout == f"applied: {patch_id}\n  update train.py (+1 -1)\n"
    assert file.read_bytes() == b"epochs = 3\r\nlr = 3e-4\r\n"

    said = pm.ctl(*patch, "-", input=text, code=1).stderr
    assert "applied already" in said and "2 | lr = 3e-4" in said and "% alike" in said
    assert f"{patch_id}  committed" in pm.ctl("patches", "-n", "gpu1").stdout
    undone = pm.ctl_json("rollback", patch_id, "-n", "gpu1")
    assert (undone["state"], "error" in undone) == ("rolled_back", False)
    assert file.read_bytes() == b"epochs = 3\r\nlr = 1e-3\r\n"


def test_bad_input_is_named(local):
    for words, given, code, said in [
        ([], APPEND.encode("utf-16"), 1, "line 1 is not UTF-8"),
        ([], "", 1, "the patch is empty"),
        ([], APPEND.replace("\n", "\r"), 1, "CR alone"),
        ([], "--- a/f\n+++ b/f\n", 1, "not a unified diff"),
        ([], envelope("*** Delete File: \x1b]0;title\x07f"), 1, "f: there is no such file"),
        (["/dev/zero"], "", 64, "larger than 16 MiB"),
        (["--expect", "f=abc"], APPEND, 64, "64 hexadecimal digits"),
    ]:
        run = local.ctl("patch", "-n", "local", "--workdir", "~", *words, input=given, code=code)
        assert said in run.stderr and "\x1b" not in run.stderr


def test_a_client_edits_only_what_it_last_saw(local, local_client):
    file = local.write("work/d/f", "one\n")
    (local.home / "alias").symlink_to("work")
    assert local_client.patch("work/d", APPEND, dry_run=True).state == "clean"
    file.write_text("by hand\n")
    for dry_run in (True, False):
        refused = local_client.patch("alias", update("d/f", "+more"), dry_run=dry_run)
        assert "read it again" in refused.error.message
    local_client.read("alias/d/f")
    assert local_client.patch("work/d", APPEND).state == "applied"
    moved = local_client.patch("work/d", update("f", "*** Move to: g", "+moved"))
    assert local_client.rollback(moved.patch_id).state == "rolled_back"
    assert local_client.patch("work/d", APPEND).state == "applied"
    assert file.read_text() == "by hand\nmore\nmore\n"
    file.write_text("by hand again\n")
    assert local_client.patch("work/d", APPEND).state == "conflict"
    local_client.read("alias/d/f")
    file.write_text("and once more\n")
    assert local_client.patch("work/d", APPEND).state == "conflict"


@pytest.fixture
def relayed(sandbox):
    return sandbox.add_node(relay=True)


@pytest.mark.parametrize("cut", [{"up": 40}, {"down": 1}], ids=["request", "reply"])
def test_a_cut_link_gives_one_patch_and_an_answer(pm, relayed, cut):
    file = relayed.write("work/f", "one\n")
    with pm.client("gpu1") as client:
        client.patch_history()
        relayed.relay.cut_after(**cut)
        result = client.patch("work", APPEND)
        assert (result.state, file.read_text()) == ("applied", "one\nmore\n")
        relayed.relay.cut_after(**cut)
        assert client.rollback(result.patch_id).error is None
        assert (relayed.relay.cuts, file.read_text()) == (2, "one\n")
        assert sum("reply was lost" in note for note in client.notes) == 2


def test_a_repeat_after_an_outage_reuses_the_id(pm, relayed, monkeypatch):
    monkeypatch.setattr(patches, "_PAUSES_BEFORE_ASKING", [0])
    file = relayed.write("work/f", "one\n")
    with pm.client("gpu1") as client:
        client.patch_history()
        relayed.relay.refusing = True
        relayed.relay.cut_after(down=1)
        with pytest.raises(OrcaError, match="REPLY_LOST") as lost:
            client.patch("work", APPEND)
    relayed.relay.refusing = False
    again = pm.ctl_json("patch", "-n", "gpu1", "--workdir", "work", input=APPEND)
    assert (again["state"], again["patch_id"]) == (
        "already_applied",
        lost.value.details["patch_id"],
    )
    assert file.read_text() == "one\nmore\n"


@contextmanager
def stopped_server(node):
    marker = node.home / "stopped"
    wait_until(marker.is_symlink, "the server to reach work/b")
    server = psutil.Process(int(marker.readlink().name))
    wait_until(lambda: server.status() == psutil.STATUS_STOPPED, "the server to stop")
    try:
        yield server
    finally:
        with suppress(psutil.NoSuchProcess):
            server.resume()


@pytest.mark.parametrize(
    ("event", "state", "exit_code"),
    [("cut", "applied", 0), ("terminate", "restored", 1), ("kill", "partial", 70)],
)
def test_a_transaction_disturbed_half_way(sandbox, pm, relayed, event, state, exit_code):
    hook = relayed.write("hook.py", STOP_BEFORE_B)
    for launcher in relayed.home.glob(".local/share/orca-fleet/launchers/*/*"):
        launcher.write_text(launcher.read_text().replace(" -S ", f" -S {hook} "))
    work = Tree(relayed.home / "work")
    work.fill(dict.fromkeys("abc", b"one\n"))
    text = envelope(*(f"*** Update File: {name}\n+more" for name in "abc"))
    with pm.client("gpu1") as client, ThreadPoolExecutor() as pool:
        answer = pool.submit(client.patch, "work", text)
        with stopped_server(relayed) as server:
            if event == "cut":
                relayed.relay.cut()
                wait_until(lambda: has_a_rival(server, sandbox), "the next server to wait")
                assert not answer.done()
            else:
                getattr(server, event)()
        result = answer.result()
        assert (result.state, result.exit_code()) == (state, exit_code)
        if event == "kill":
            assert [file.state for file in result.files] == ["new", "old", "old"]
            repeated = client.patch("work", text)
            assert (repeated.state, repeated.patch_id) == ("applied", result.patch_id)
    assert work.files() == dict.fromkeys("abc", b"one\n" if state == "restored" else b"one\nmore\n")


def has_a_rival(server, sandbox):
    """Whether another process has come for the lock of the patch's id."""
    with suppress(psutil.NoSuchProcess):
        others = (process for process in sandbox.processes() if process != server)
        return any("patches/locks" in file.path for other in others for file in other.open_files())
    return False
