"""A push says when it changes a running job's files, or replaces an edit made on the node."""

from pathlib import Path

from tests.files.trees import make
from tests.support.waiting import wait_until


def test_an_edit_on_the_node_is_named_and_kept(direct, home):
    make(home / "src", {"a.py": "1", "b.py": "1", "c.py": "1"})
    direct.push(home / "src", "dst")
    make(home / "dst", {"a.py": "a fix", "c.py": "a pulled fix"})
    direct.pull("dst/c.py", home / "src/c.py")
    make(home / "src", {"a.py": "2", "b.py": "2", "c.py": "2"})

    result = direct.push(home / "src", "dst")

    (warning,) = result.warnings
    assert result.copied == 3
    assert warning.startswith(f"{home}/dst/a.py was edited on the node")
    assert Path(warning.split()[-1]).read_text() == "a fix"
    make(home / "src", {"a.py": "3"})
    assert direct.push(home / "src/a.py", "dst/").warnings == []


def test_only_jobs_that_work_in_the_destination_are_named(local, local_client):
    source = local.write("src/lib/a.py", "1").parents[1]
    local_client.push(source, "proj")
    local_client.launch("there", "sleep 600", workdir="proj")
    local_client.launch("moved", "cd proj && touch ~/moved && sleep 600")
    local_client.launch("elsewhere", "sleep 600")
    wait_until((local.home / "moved").exists)
    assert local_client.push(source, "proj").warnings == []

    local.write("src/lib/a.py", "2")
    pushed = local.ctl("push", "-n", "local", source, "proj")

    assert "warning: running work sees the changed files (moved, there)" in pushed.stderr
