"""Sweeps from end to end: their values, their frozen code and their results."""

from pathlib import Path

import pytest

from controller.mcp.scores import compared
from tests.files.trees import contents, failure, make
from tests.support.waiting import wait_until


@pytest.fixture
def code(local):
    """A repository with an edit, a new file and an ignored one."""
    root = make(local.home / "proj", {"lib/late.txt": "committed\n", ".gitignore": "data\n"})
    local.git(root, "init", "-q")
    local.git(root, "add", ".")
    local.git(root, "commit", "-qm", "Start")
    return make(root, {"lib/late.txt": "edited\n", "score.txt": "new\n", "data/big": "x"})


def test_each_point_gets_its_values_and_a_directory_of_its_own(queue, local, code):
    values = ["$(touch ran) 'a', \"b\"", "{n}"]
    line = """printf '%s|' {v} '{v}' "$v" "$TAG" >> score.txt; cat lib/late.txt > out"""
    queue.add_blocker("first")
    local.ctl(
        *("launch", "-n", "local", "sw", "--code", ".", "--after", "first", "--env", "TAG=<{v}>"),
        *("--each", "v=" + ",".join(value.replace(",", r"\,") for value in values)),
        *("--each", "n=0,1", "--log", "logs/{v}-{n}.log", "--", f"{line}; ls; exit {{n}}"),
        cwd=code,
    )
    make(code, {"lib/late.txt": "too late\n"})
    queue.release("first")
    wait_until(lambda: queue.status("sw").state == "failed", "the sweep to end")

    results = Path(queue.status("sw").workdir)
    for point, value in ((1, values[0]), (3, values[1])):
        score = f"new\n{value}|{value}|{value}|<{value}>|"
        assert contents(results / f"sw-{point}") == {"score.txt": score, "out": "edited\n"}
        assert "\nlib\nout\nscore.txt\n" in (local.home / f"logs/{value}-0.log").read_text()
    assert (results / "sw-2/lib/late.txt").exists()  # A failed point keeps its code.
    head = local.git(code, "rev-parse", "HEAD")
    status = queue.status("sw-3")
    assert (status.code.commit, status.queue.values) == (head, {"v": "{n}", "n": "0"})
    assert (results / "commit.txt").read_text() == f"{head}\n"
    diff = (results / "changes.diff").read_text()
    assert "+edited\n" in diff
    assert "+++ b/score.txt\n" in diff
    assert "?? score.txt" in local.git(code, "status", "--short")

    queue.client.retry("sw-4", env={"TAG": "<{v}>"})
    queue.wait("sw-4")
    assert (results / "sw-4/score.txt").read_text().count("<{n}>") == 2


def test_a_sweep_that_could_not_work_is_refused_whole(queue, local):
    lr = {"lr": [0.1, 0.2]}
    for command, options, cause in [
        ("true", {"each": lr, "log_path": "one.log"}, "one log"),
        ("echo $(({lr}))", {"each": lr}, "arithmetic"),
        ("true", {"each": {"CUDA_VISIBLE_DEVICES": [0]}, "gpus": 1}, "--gpus sets"),
        ("true", {"each": lr, "code": local.home / "missing"}, "not a directory"),
    ]:
        assert cause in failure(queue.add, "sw", command, **options).message
    assert queue.client.status().jobs == []


def test_points_are_compared_by_their_last_number(queue, local):
    line = "echo val_loss=9; echo val_loss: {loss}; echo done"
    queue.add("sw", line, each={"loss": ["nan", 10, "2e-1"]})
    queue.wait("sw")
    queue.add_blocker("first")
    queue.add("sw-late", each={"n": [1]}, after="first")

    shown = local.ctl("status", "-n", "local", "sw-*", "typo", "--metric", "val_loss")

    assert [line.split() for line in shown.stdout.splitlines()] == [
        ["SESSION", "STATE", "loss", "n", "val_loss"],
        ["sw-3", "succeeded", "2e-1", "2e-1"],
        ["sw-2", "succeeded", "10", "10"],
        ["sw-1", "succeeded", "nan", "nan"],
        ["sw-late-1", "queued", "1", "-"],
    ]
    assert "'typo' matches no job" in shown.stderr
    found = queue.client.metric("sw", "val_loss")
    assert [score.number for score in found.scores[:2]] == [0.2, 10]
    reply = compared(found, limit=1)
    assert ([score["session"] for score in reply["scores"]], reply["left_out"]) == (["sw-3"], 2)
    queue.client.stop("sw-late")


def test_code_is_stored_once_and_gc_leaves_the_results(queue, local, code):
    store = queue.directory.with_name("code")
    line = "until [ -e ~/go ]; do sleep 0.05; done; cat lib/late.txt > out"
    first = queue.client.launch("one", line, code=code).job
    assert queue.client.launch("one", line, code=code).repeated
    make(code, {"lib/late.txt": "second\n"})
    queue.add("two", line, code=code, after="one")
    assert len(contents(store / "contents")) == 4  # Three files, and one of them twice.

    local.ctl("gc", "-n", "local", "--execute", "--older-than", "0")
    local.write("go", "")
    queue.wait("one", "two")

    second = queue.status("two")
    local.ctl("gc", "-n", "local", "--execute", "--older-than", "0")
    assert contents(store / "contents") == {}
    assert contents(Path(first.workdir)) == {"out": "edited\n"}
    assert contents(Path(second.workdir)) == {"out": "second\n"}
