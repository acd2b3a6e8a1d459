"""A patch that remote-fleet left half applied holds its files against ours."""

import json

import pytest


def adding(name):
    return f"*** Begin Patch\n*** Add File: {name}\n+line\n*** End Patch\n"


@pytest.fixture
def leave_backup(local):
    def leave(name, **fields):
        files = [
            {"path": "sub/a", "action": "add"},
            {"path": "b", "action": "move", "move_to": "c"},
        ]
        manifest = {"version": 2, "workdir": str(local.home / "work"), "files": files, **fields}
        return local.write(f".local/state/orca/backups/{name}/manifest.json", json.dumps(manifest))

    (local.home / "work/sub").mkdir(parents=True)
    return leave


def test_its_files_are_refused_from_any_workdir_until_it_is_undone(local_client, leave_backup):
    backup = leave_backup("orca-1", state="prepared").parent
    for workdir, name in (("work", "sub/a"), ("work/sub", "a"), ("work", "b"), ("work", "c")):
        result = local_client.patch(workdir, adding(name))
        assert result.state == "conflict"
        assert "remote-fleet's patch orca-1 was interrupted" in result.conflicts[0].message
        assert str(backup) in result.conflicts[0].hint
    assert local_client.patch("work", adding("other")).state == "applied"

    backup.rename(f"{backup}.interrupted-20260301T093000Z")
    assert local_client.patch("work", adding("sub/a")).state == "applied"


def test_its_other_backups_hold_nothing(local_client, leave_backup):
    leave_backup("whole", state="committed")
    leave_backup("first-version", version=1)
    leave_backup("torn").write_text('{"state": "prep')
    assert local_client.patch("work", adding("c")).state == "applied"
