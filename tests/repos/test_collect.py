"""What status says of a worker's git state, and `collect`."""

import pytest

from controller.workers import pull_requests
from node_agent.protocol.errors import OrcaError
from tests.support import gh, repositories


def git_state(status):
    return status.commits_ahead, status.dirty_files, status.pushed


def test_status_shows_done_beside_nothing_committed(worker):
    worker.write({"new.py": "x", "README.md": "edited"})
    worker.report("done")
    status = worker.status(detail="full")
    assert (status.reported, git_state(status)) == ("done", (0, 2, False))
    assert (status.pr_state, status.pr_problem) == ("unknown", "gh failed: no GitHub here")

    worker.commit({})
    worker.git("push", "-q", "origin", "HEAD")
    assert git_state(worker.status(detail="full")) == (1, 0, True)
    worker.git("pack-refs", "--all")
    assert git_state(worker.client.status().jobs[0]) == (1, None, True)
    worker.commit({"more": "x"})
    assert git_state(worker.client.status().jobs[0]) == (2, None, False)


def test_commits_ahead_are_the_workers_own_through_a_rebase_and_a_merge(worker):
    repositories.commit(worker.pm, worker.site.project, {"upstream": "x"})
    worker.on_pm("push", "-q")
    worker.git("pull", "-q", "--rebase", "origin", "main")
    assert worker.status().commits_ahead == 0
    worker.commit({"ours": "x"}, "Ours")
    collected = worker.client.collect("fix")
    assert [commit.subject for commit in collected.commits] == ["Ours"]
    assert "upstream" not in collected.diffstat

    worker.git("push", "-q", "origin", "HEAD:main")
    assert [commit.subject for commit in worker.client.collect("fix").commits] == ["Ours"]


def test_only_this_workers_pull_request_counts(worker):
    tip, other = worker.commit({"a": "x"}), "1" * 40
    strangers = [
        gh.pull(1, "MERGED", worker.branch, other),
        gh.pull(2, "OPEN", worker.branch, tip, fork=True),
        gh.pull(3, "OPEN", "another-branch", tip),
    ]
    gh.install(worker.node, *strangers)
    assert worker.status(detail="full").pr_state == "none"

    worker.node.write(".profile", "export GH_TOKEN=from-the-profile\n", append=True)
    ours = gh.pull(4, "MERGED", worker.branch, tip)
    gh.install(worker.node, *strangers, ours, token="from-the-profile")
    status = worker.status(detail="full")
    assert (status.pr_state, status.pr_number, status.pr_url) == ("merged", 4, ours["url"])

    worker.node.add_program("gh", "echo '<html>'")
    assert worker.status(detail="full").pr_state == "unknown"


def test_a_pull_request_from_the_users_fork_counts_with_or_without_an_upstream_remote(worker):
    tip = worker.commit({"a": "x"})
    worker.git("remote", "set-url", "origin", "git@forge.invalid:Me/app.git")
    ours = gh.pull(5, "OPEN", worker.branch, tip, fork=True, owner="me")
    gh.install(
        worker.node, ours, gh.pull(6, "OPEN", worker.branch, tip, fork=True), fork_owner="me"
    )
    assert worker.status(detail="full").pr_number == 5

    worker.git("remote", "add", "upstream", "git@forge.invalid:team/app.git")
    assert worker.status(detail="full").pr_number == 5


def test_the_pm_fills_in_a_pull_request_that_the_node_cannot_see(remote_worker):
    worker = remote_worker
    gh.install(worker.pm, gh.pull(9, "MERGED", worker.branch, worker.commit({"a": "x"})))
    status = worker.status(detail="full")
    pull_requests.fill_in([status])
    assert (status.pr_state, status.pr_number, status.pr_problem) == ("merged", 9, None)


def test_collect_brings_the_branch_over_ssh_and_touches_nothing_else(remote_worker):
    worker = remote_worker
    tip = worker.commit({"feature.py": "print('é')\n"}, "Add the feature\x1b[2J")
    worker.write({"notes é.txt": "later"})

    shown = worker.pm.ctl("collect", "fix", "--verify").stdout

    assert worker.on_pm("rev-parse", "node-gpu1/fix") == tip
    assert worker.on_pm("status", "-sb") == "## main...origin/main"
    assert worker.on_pm("ls-remote", "origin", "node-gpu1/fix") == ""
    for part in ("1 commit", "Add the feature\n", "feature.py | 1 +", "?? notes é.txt", "passed"):
        assert part in shown
    assert worker.pm.ctl_json("collect", "fix")["changed"] is False


def test_verify_runs_every_command_of_the_spawn_and_not_the_workers_edit_of_them(hire):
    worker = hire(verify_cmds=["echo out; echo err >&2; exit 3", "test -f README.md"])
    worker.write({".orca-worker/METADATA.json": '{"verification": {"commands": ["true"]}}'})

    done = worker.pm.ctl_json("collect", "fix", "--verify", code=1)

    results = [(r["exit_code"], r["timed_out"], r["output"]) for r in done["verification"]]
    assert results == [(3, False, "out\nerr\n"), (0, False, "")]
    assert done["verified"] is False and worker.status().state == "running"


def test_a_verify_command_is_ended_at_its_time_limit(hire):
    [result] = (
        hire(verify_cmds=["sleep 600"])
        .client.collect("fix", verify=True, timeout_seconds=0.2)
        .verification
    )
    assert (result.exit_code, result.timed_out) == (124, True)


def test_nothing_to_verify_is_not_a_pass_and_a_stray_head_is_named(worker):
    worker.git("checkout", "-q", "--detach")
    done = worker.client.collect("fix", verify=True)
    assert done.verified is False
    assert "detached" in done.warnings[0] and "no --verify-cmd" in done.warnings[1]


def test_collecting_a_rewritten_branch_keeps_what_was_collected(worker):
    first = worker.commit({"a": "first"})
    worker.client.collect("fix")
    worker.git("commit", "-q", "--amend", "-m", "Second thoughts")

    done = worker.client.collect("fix")

    assert worker.on_pm("rev-parse", done.warnings[0].split()[-1], done.ref).split() == [
        first,
        worker.git("rev-parse", "HEAD"),
    ]


def test_work_never_goes_into_another_repository(sandbox, worker):
    other = repositories.make_project(sandbox, "other", {"other": "x"})
    worker.commit({"a": "x"})
    with pytest.raises(OrcaError, match="NO_REPOSITORY"):
        worker.client.collect("fix", local_project=str(other))
    worker.pm.ctl("collect", "fix", cwd=other)
    assert worker.pm.git(other, "for-each-ref", "refs/remotes/node-local") == ""
    assert worker.on_pm("rev-parse", "node-local/fix") == worker.git("rev-parse", "HEAD")


def test_a_job_has_nothing_to_collect(local):
    local.ctl("launch", "train", "--", "sleep", 600)
    assert local.ctl_json("collect", "train", code=1)["error"]["code"] == "NOT_A_WORKER"
