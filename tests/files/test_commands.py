"""The commands, through the built archive and mostly through sshd."""

import os
import pty
import random

import pytest

from tests.files.trees import contents, make


def test_read_prints_bytes_as_they_are_and_says_when_it_cuts(pm, node):
    data = b"\xef\xbb\xbfcaf\xe9\r\n\x1b[31m" + "日本".encode() * 250_000
    node.write("a b.txt", data)

    page = pm.ctl("read", "-n", node.name, "a b.txt", "--max-bytes", "15", text=False)
    assert page.stdout == data[:14]
    assert "--offset-bytes 14" in page.stderr
    whole = pm.ctl("read", "-n", node.name, "~/a b.txt", "--all", text=False)
    assert (whole.stdout == data, whole.stderr) == (True, "")
    reply = pm.ctl_json("read", "-n", node.name, "a b.txt", "--end-line", "1")
    assert (reply["content"], reply["size_bytes"]) == ("\ufeffcaf\ufffd\r\n", len(data))


def test_ls_and_grep_print_safe_lines_and_how_to_go_on(local):
    make(local.home / "p", {"a": "1\nhit\x1b[2J\nhit\n4\n5\n6\nhit\n", "b\x1b[2J\nc": "hit\n"})
    a = f"{local.home}/p/a"

    found = local.ctl("grep", "hit", "p", "-C1", "-m3")
    assert found.stdout.splitlines() == [
        *(f"{a}-1-1", f"{a}:2:hit", f"{a}:3:hit", f"{a}-4-4"),
        *("--", f"{a}-6-6", f"{a}:7:hit"),
    ]
    rest = local.ctl("grep", "hit", "p", "--cursor", found.stderr.split()[-1])
    assert rest.stdout == f"{local.home}/p/b\\nc:1:hit\n"
    assert [line.split()[-1] for line in local.ctl("ls", "p").stdout.splitlines()] == ["a", "b\\nc"]


def test_a_runaway_regex_exits_124(local):
    local.write("f", "a" * 80 + "!")
    assert local.ctl_json("grep", "(a+)+$", "f", "--timeout", "0.2", code=124)["timed_out"]


@pytest.mark.parametrize(("verb", "direction"), [("push", "up"), ("pull", "down")])
def test_a_copy_goes_on_after_a_real_dropped_link(sandbox, pm, verb, direction):
    node = sandbox.add_node(relay=True)
    sender, receiver = (pm, node) if verb == "push" else (node, pm)
    make(sender.home / "src", {"big": random.Random(0).randbytes(12 << 20), "small": "x"})
    node.relay.cut_after(**{direction: 9 << 20})

    cut = pm.ctl_json(verb, "-n", node.name, "src", "dst", code=70)
    assert (cut["error"]["code"], node.relay.cuts) == ("COPY_PARTIAL", 1)
    assert not (receiver.home / "dst/big").exists()

    result = pm.ctl_json(verb, "-n", node.name, "src", "dst")
    assert result["bytes_resumed"] > 4 << 20
    assert result["bytes_resumed"] + result["bytes_sent"] == (12 << 20) + 1
    assert contents(receiver.home / "dst") == contents(sender.home / "src")
    assert "0 copied (0 B), 2 unchanged" in pm.ctl(verb, "-n", node.name, "src", "dst").stdout


def test_a_slow_copy_shows_progress_on_a_terminal(sandbox, pm):
    node = sandbox.add_node(relay=True)
    pm.write("f", "x" * 2048)
    pm.ctl("ls", "-n", node.name)
    node.relay.delay = 0.15
    ours, theirs = pty.openpty()
    with open(ours, "rb"), open(theirs, "rb"):
        pm.ctl("push", "-n", node.name, "f", "f", stderr=theirs)
        assert b"of 2.0 KiB" in os.read(ours, 1 << 16)


def test_what_permissions_forbid_is_named_and_the_rest_is_done(sandbox, pm):
    node = sandbox.add_node(unprivileged=True)
    for name in ("p/open", "p/secret", "p/shut/f"):
        node.write(name, "hit\n")
    (node.home / "p/secret").chmod(0)
    (node.home / "p/shut").chmod(0)
    with pm.client(node.name) as client:
        found = client.grep("hit", "p")
        assert (len(found.matches), found.skipped_count) == (1, 2)
        assert [entry.path for entry in client.ls("p", depth=2).skipped] == ["shut"]

    error = pm.ctl_json("pull", "-n", node.name, "p", code=70)["error"]
    assert {failure["path"] for failure in error["failed"]} == {"secret", "shut"}
    assert contents(pm.home / "p") == {"open": "hit\n"}
    refused = pm.ctl("push", "-n", node.name, "p/open", "p/shut/g", code=1)
    assert "Permission denied" in refused.stderr


def test_a_patch_is_refused_if_the_file_changed_since_it_was_read(local, local_client):
    patch = "*** Begin Patch\n*** Update File: f\n@@\n-one\n+1\n*** End Patch\n"
    local.write("p/f", "one\n")
    local_client.read("p/f")
    local.write("p/f", "one\ntwo\n")
    assert "read it again" in str(local_client.patch("p", patch)).lower()
    local_client.read("p/f")
    assert local_client.patch("p", patch).state == "applied"
