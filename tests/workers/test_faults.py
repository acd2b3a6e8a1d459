"""Faults at one exact moment of a worker's life, and damage to its records."""

import pytest

from controller import OrcaError
from controller.state import ledger
from tests.support.workers import deny_supervisors_room


def test_a_name_held_by_a_damaged_record_is_refused_with_that_record(site, local_client):
    site.call(local_client, "fix")
    local_client.cleanup("fix", force_with_reason="superseded")
    (job,) = site.jobs()
    (job / "worker.json").write_text("[]")

    error = site.refused(local_client, "fix")
    assert error.code == "STATE_UNREADABLE" and str(job / "worker.json") in error.message
    assert "only then delete" in error.hint
    (job / "worker.json").unlink()
    assert site.call(local_client, "fix").state == "running"


def test_nobody_is_told_to_remove_the_record_of_a_running_job(site, local_client):
    site.call(local_client, "fix")
    other = local_client.launch("other", "sleep 600").job.job_id
    (site.jobs()[0].parent / other / "job.json").write_text("")

    with pytest.raises(OrcaError, match=r"job\.json cannot be read") as raised:
        local_client.cleanup("fix", force_with_reason="superseded")
    assert "orca-ctl stop" in raised.value.hint and "move it away" not in raised.value.hint
    local_client.stop("other")
    assert local_client.cleanup("fix", force_with_reason="superseded").state == "cleaned"


def test_a_worker_with_no_room_for_its_start_record_can_be_cleaned_up(site, local_client):
    deny_supervisors_room(site.node, "start.json")
    assert site.call(local_client, "fix").state == "running"
    assert local_client.cleanup("fix", force_with_reason="superseded").state == "cleaned"
    site.assert_workers(0)


def test_cleanup_removes_a_damaged_lease_file(site, local_client):
    site.call(local_client, "fix")
    site.lease_files()[0].write_text("")
    local_client.cleanup("fix", force_with_reason="superseded")
    site.assert_workers(0)


def test_cleanup_closes_its_entry_though_the_index_is_damaged_meanwhile(
    site, local_client, monkeypatch
):
    site.call(local_client, "fix")
    (index,) = site.pm.home.glob(".local/state/orca/pm/repositories/*")
    lock = ledger.locked
    monkeypatch.setattr(ledger, "locked", lambda: index.write_text("[]") and lock())
    local_client.cleanup("fix", force_with_reason="superseded")
    assert index.read_text() == "[]"
    site.assert_workers(0)


def test_damage_to_the_hosts_names_stops_only_spawns(site, local_client):
    site.call(local_client, "fix")
    (site.jobs()[0].parent.parent / "names.json").write_text("")
    assert site.refused(local_client, "other").code == "STATE_UNREADABLE"
    assert site.node.orca_node("stop", "fix", "--json").json["state"] == "stopped"
