"""A job id works wherever a name does, and means that one job."""

from tests.support.workers import Site


def test_an_id_means_its_own_job_on_whichever_node_has_it(local, local_client, node):
    name = "n" * 80
    first = local_client.launch(name, "echo first; exit 3").job.job_id
    local_client.wait(name)
    second = local_client.launch(name, "sleep 600").job.job_id

    assert [job["job_id"] for job in local.ctl_json("status", first)["jobs"]] == [first]
    assert "first" in local.ctl("logs", first).stdout
    waited = local.ctl_json("wait", first, second, name, "--any", code=2)["jobs"]
    assert {job["session"]: job["outcome"] for job in waited} == {
        first: "failed",
        second: "pending",
        name: "pending",
    }
    assert not local.ctl_json("stop", first)["was_running"]
    assert local_client.screen(second).state == "running"
    assert local_client.stop(second).was_running
    missing = "train-20260101T000000Z-0123abcd"
    assert "NO_SUCH_SESSION" in local.ctl("stop", missing, code=1).stderr


def test_a_worker_is_steered_resumed_and_cleaned_up_by_id(local, local_client, project):
    site = Site(local, local, project)
    first = site.call(local_client, "fix").job_id
    local_client.send_keys(first, ["Enter"])
    local_client.stop(first)
    resumed = local.ctl_json("spawn", "--session", first, "--resume", cwd=project)
    assert resumed["session"] == "fix"
    second = resumed["job_id"]
    local_client.stop(second)

    assert local.ctl_json("collect", second, cwd=project)["session"] == "fix"
    assert local.ctl_json("cleanup", first, cwd=project)["state"] == "cleaned"
    site.assert_workers(0)

    site.call(local_client, "fix")
    assert local.ctl_json("cleanup", second, cwd=project)["state"] == "already_cleaned"
    site.assert_workers(1)
