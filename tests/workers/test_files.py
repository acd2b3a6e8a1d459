"""Files as people and workers really write them: tasks, configs and STATUS.json."""

import json
import os
from pathlib import Path
from types import SimpleNamespace

import msgspec
import pytest

from node_agent.protocol.agents import MAX_TEXT_BYTES, AgentActivity
from node_agent.protocol.errors import OrcaError
from node_agent.system import tasks
from node_agent.workers import report
from tests.support import repositories
from tests.support.workers import Site

TASK = "# Größe\n\n- fix 世界\n"


@pytest.mark.parametrize("saved", [TASK, f"\ufeff{TASK}", TASK.replace("\n", "\r\n")])
def test_a_task_is_the_same_however_it_was_saved(tmp_path, saved):
    (tmp_path / "tâche.md").write_bytes(saved.encode())
    assert tasks.given(None, str(tmp_path / "tâche.md")) == TASK


@pytest.mark.parametrize(
    ("saved", "cause"),
    [
        (TASK.encode("utf-16"), "is not UTF-8"),
        ("fix".encode("utf-16-le"), "as UTF-16 does"),
        ("a\nGröße".encode("cp1252"), "is not UTF-8 (line 2)"),
        (b"\xef\xbb\xbf \r\n", "is empty"),
        (MAX_TEXT_BYTES + 1, "larger than 8 MiB"),
        (None, "No such file"),
    ],
)
def test_a_task_that_cannot_be_read_names_the_file_and_the_cause(tmp_path, saved, cause):
    path = tmp_path / "task.md"
    if saved:
        path.write_bytes(saved if isinstance(saved, bytes) else b"x" * saved)
    with pytest.raises(OrcaError) as raised:
        tasks.given(None, str(path))
    assert raised.value.exit_code == 64
    assert str(path) in raised.value.message
    assert cause in raised.value.message


def test_configs_from_windows_and_paths_in_any_script_work(sandbox, pm):
    node = sandbox.add_node(home="дом и сад")
    site = Site(pm, node, repositories.make_project(sandbox, "项目 one"))
    site.configure_node(concurrency={"_comment": "ours", "per_backend": {"Custom": 1}})
    for path in (pm.config_file, pm.policy_file, node.policy_file, *node.config_dir.glob("or*")):
        document = {"_comment": "notes", "other_tool": [1], **json.loads(path.read_text())}
        text = json.dumps(document, indent="\t", ensure_ascii=False).replace("\n", "\r\n")
        path.write_bytes(text.encode("utf-8-sig"))
    made = site.spawn("fix", branch="修复/größe")
    assert node.git(made["worktree"], "branch", "--show-current") == "node-gpu1/修复/größe"
    assert "concurrency.per_backend.Custom 2" in site.refusal("more", code=4)["hint"]
    site.configure_node(concurrency={"max_per_provider": "many"})
    message = site.refusal("more", code=64)["message"]
    assert f"{node.config_dir}/orchestration-personal.json: concurrency.max_per_provider" in message


@pytest.fixture
def read(tmp_path):
    """Writes a STATUS.json, and gives what is made of it."""
    worktree = SimpleNamespace(
        path=str(tmp_path), context_dir=f"{tmp_path}/.orca-worker", sandboxed=False
    )
    record = SimpleNamespace(worktree=worktree, session="fix")

    def written(content, place=0, at=100, follow_up_at=None):
        path = Path(report.paths(record)[place])
        path.parent.mkdir(parents=True, exist_ok=True)
        if content is None:
            os.mkfifo(path)
        else:
            path.write_text(content)
        os.utime(path, (at, at))
        found = report.read(record, AgentActivity(activity="idle", follow_up_at=follow_up_at))
        assert len(msgspec.msgpack.encode(found)) < 40_000
        return found

    return written


@pytest.mark.parametrize(
    ("content", "status", "problem"),
    [
        ('\ufeff{"status": " FINISHED", "mine": 1}\r\n', "done", None),
        ('{"status": "blocked", "blocker": "two\nlines \\ud800", "n": 1e999}', "blocked", None),
        (json.dumps({"status": "running", "n": 10**400, "m": float("nan")}), "running", None),
        (
            json.dumps({f"k{n}": ["x" * 900] * 5 for n in range(50)} | {"status": "done"}),
            "done",
            None,
        ),
        ('{"status": "do', None, "cannot be read"),
        ('["done"]', None, "not a JSON object"),
        ("[" * 100_000, None, "cannot be read"),
        (" " * 300_000, None, "larger than 256 KiB"),
        (None, None, "a FIFO"),
        ('{"status": ["done"]}', None, "no known status"),
    ],
    ids=range(10),
)
def test_any_status_file_gives_a_bounded_report(read, content, status, problem):
    found = read(content)
    assert found.status == status
    assert problem in found.problem if problem else found.problem is None


def test_the_newest_report_counts_unless_a_follow_up_is_newer(read):
    assert read('{"status": "running"}').status == "running"
    assert read('{"status": "done", "phase": "x"}', place=1, at=200).fields["phase"] == "x"
    assert read('{"status": "running"}', at=150).is_terminal
    assert read('{"status": "done"}', at=300, follow_up_at=301).status is None
