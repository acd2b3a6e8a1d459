"""What a later release has stored is never replaced, removed or called damaged."""

import json
from contextlib import suppress

import pytest

from controller import OrcaError
from tests.support.waiting import wait_until
from tests.support.workers import Site

# Nothing but its version is where this release would look for it.
LATER = '{"version": 99, "state": {"nested": true}, "pin": "x", "session": 7, "jobs": 1}'
PATCH = "*** Begin Patch\n*** Add File: a.txt\n+new\n*** End Patch\n"


def versioned_files(home):
    def has_version(path):
        with suppress(ValueError):
            return "version" in json.loads(path.read_text())

    places = [".local/state/orca/**/*.json", "**/.git/orchestration/**/*.json"]
    found = [path for place in places for path in home.glob(place)]
    return sorted(filter(has_version, found))


def await_end(client, session):
    wait_until(lambda: client.status(session).jobs[0].state != "running", f"{session} to end")


@pytest.mark.parametrize("name", ["exit.json", "job.json", "supervisor.json", "start.json"])
def test_a_job_with_a_later_record_is_left_to_the_later_release(local, local_client, name):
    job = local_client.launch("job", "exit 3").job
    await_end(local_client, "job")
    (path,) = local.home.glob(f".local/state/orca/hosts/*/jobs/{job.job_id}/{name}")
    path.write_text(LATER)

    refused = local.ctl("stop", "job", code=3).stderr
    local.ctl("gc", "--execute", "--older-than", "0")

    assert "later release" in refused and "Upgrade" in refused
    assert path.read_text() == LATER


def test_a_launch_that_a_later_release_has_not_started_yet_is_not_undone(local, local_client):
    directory = ".local/state/orca/hosts/local/jobs/waiting-20300101T000000Z-01234567"
    path = local.write(f"{directory}/job.json", LATER)

    local_client.launch("other", "true")

    assert "later release" in local_client.status("waiting").jobs[0].note
    assert path.read_text() == LATER


def test_no_command_touches_any_later_file(local, local_client, project):
    site, client = Site(local, local, project), local_client
    site.call(client, "fix", command="git commit -q --allow-empty -m Work")
    client.launch("job", "true")
    client.patch(str(local.home), PATCH, patch_id="edit")
    for session in ("fix", "job"):
        await_end(client, session)
    local.ctl("status")
    files = versioned_files(local.home)
    assert len(files) > 15
    for path in files:
        path.write_text(LATER)

    for words in (
        ["status"],
        ["stop", "job"],
        ["stop", "fix"],
        ["launch", "job", "--", "false"],
        ["cleanup", "fix", "--force-with-reason", "it is in the way"],
        ["rollback", "edit"],
        ["gc", "--execute", "--older-than", "0"],
    ):
        shown = local.ctl(words[0], "-n", "local", *words[1:], cwd=project, code=None)
        assert "cannot be read" not in shown.stdout + shown.stderr, words
    with pytest.raises(OrcaError, match="later release"):
        site.call(client, "fix", command="true")

    assert [path for path in files if not path.exists() or path.read_text() != LATER] == []


def test_a_rewrite_keeps_the_keys_that_another_release_added(local, local_client, project):
    site = Site(local, local, project)
    site.call(local_client, "fix")
    (path,) = project.glob(".git/orchestration/remote-dispatches/local/fix.json")
    entry = json.loads(path.read_text())
    entry["remote"]["rack"] = 4
    path.write_text(json.dumps({**entry, "state": "uncertain", "colour": "blue"}))

    local.ctl("status")

    settled = json.loads(path.read_text())
    assert settled["state"] == "dispatched"
    assert (settled["colour"], settled["remote"]["rack"]) == ("blue", 4)
