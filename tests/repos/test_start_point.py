"""Starting a worker from unpushed commits, from uncommitted files, and from another worker."""

from pathlib import Path

import pytest

from node_agent.protocol.errors import OrcaError
from tests.support import repositories
from tests.support.workers import IDLE, Site


def start_refs(pm, project):
    return pm.git(project, "for-each-ref", "--format=%(objectname)", "refs/orca/start").split()


def test_a_dirty_unpushed_branch_is_handed_over_and_only_the_workers_commits_land(
    local, project, hire
):
    local.git(project, "checkout", "-qb", "feature")
    head = repositories.commit(local, project, {"unpushed": "1", "gone": "1", ".gitignore": "*.o"})
    local.write(project / "staged", "old")
    local.git(project, "add", "staged")
    for name in ("staged", "README.md", "new dir/untracked", "ignored.o"):
        local.write(project / name, "mine")
    (project / "gone").unlink()
    local.git(project, "init", "-q", "nested")
    status = local.git(project, "status", "--porcelain")
    index = (project / ".git/index").read_bytes()

    worker = hire(dirty=True)

    assert (project / ".git/index").read_bytes() == index
    assert local.git(project, "rev-parse", "HEAD") == head
    assert local.git(project, "status", "--porcelain") == status
    for name in ("staged", "README.md", "new dir/untracked"):
        assert (worker.path / name).read_text() == "mine"
    assert not any((worker.path / name).exists() for name in ("gone", "ignored.o", "nested"))
    snapshot = worker.git("rev-parse", "HEAD")
    assert worker.git("log", "-1", "--format=%P") == head
    assert start_refs(local, project) == [snapshot]
    assert "Never amend it or push it" in (worker.path / ".orca-worker/INSTRUCTIONS.md").read_text()

    local.write(project / "later", "An edit after the spawn makes no second worker.")
    repeat = worker.site.call(worker.client, "fix", dirty=True)
    assert repeat.repeated and repeat.base_sha == snapshot
    assert "uncommitted files in nested/" in repeat.warnings[0]
    assert worker.site.refused(worker.client, "fix").code == "SESSION_TAKEN"

    tip = worker.commit({"work.py": "done"})
    worker.report("done")
    collected = worker.client.collect("fix")
    assert collected.commits_ahead == 1
    assert collected.merge_command == f"git cherry-pick {snapshot[:12]}..node-local/fix"
    refusal = worker.site.refused(worker.client, "public", start_from="fix", pr=True)
    assert "would publish the uncommitted files" in refusal.message
    assert start_refs(local, project) == [snapshot]

    local.git(project, "reset", "-q")
    (landed,) = worker.client.land(["fix"], local_project=str(project)).workers
    assert landed.state == "landed", (landed, tip)
    assert local.git(project, "diff", "--name-only", head, "HEAD") == "work.py"
    assert start_refs(local, project) == []


def test_a_worker_starts_from_a_ref_and_another_from_it_on_a_second_node(pm, local, node, project):
    near, far = Site(pm, local, project), Site(pm, node, project)
    pm.ctl("config", "set", "-n", node.name, "git_source", "pm", cwd=project)
    base = pm.git(project, "rev-parse", "HEAD")
    pm.git(project, "checkout", "-qb", "feature")
    unpushed = repositories.commit(pm, project, {"unpushed": "1"})
    pm.git(project, "checkout", "-q", "main")

    first = near.spawn("first", "--from", "feature")
    assert (first["base_sha"], first["warnings"]) == (unpushed, [])
    worktree = pm.home / first["worktree"]
    tip = repositories.commit(pm, worktree, {"work": "1"})
    pm.write(worktree / "unfinished", "")
    second = far.spawn("second", "--from", "first")

    assert node.git(second["worktree"], "rev-parse", "HEAD") == tip
    assert "without its uncommitted files" in second["warnings"][0]
    assert node.git(far.root, "rev-parse", "origin/main", "pm/main").split() == [base, base]
    pm.git(project, "branch", "first")
    assert "both a worker and a git ref" in near.refusal("x", "--from", "first", code=64)["message"]


def test_from_and_dirty_need_no_origin(local, project, local_client):
    site = Site(local, local, project)
    older = local.git(project, "rev-parse", "HEAD")
    pushed = repositories.commit(local, project, {"pushed": "The node has not fetched this."})
    local.git(project, "push", "-q")
    origin = Path(local.git(project, "remote", "get-url", "origin"))
    origin.rename(origin.with_name("gone"))
    local.write(project / "edit", "1")

    assert "--from HEAD or --dirty" in site.refused(local_client, "plain").hint
    assert site.call(local_client, "old", start_from="HEAD~1").base_sha == older
    dirty = site.call(local_client, "dirty", dirty=True)
    assert local.git(dirty.worktree, "rev-parse", "HEAD^", "origin/main").split() == [pushed] * 2


def test_a_start_that_cannot_be_had_is_refused_and_leaves_nothing(local, project, local_client):
    site = Site(local, local, project)
    repositories.commit(local, project, {"second": "1"})
    local.write(project / "edit", "1")
    local.git(project, "update-ref", "refs/orca/rescue/local/gone/branch-0123456789", "HEAD")
    for options, words in [
        ({"start_from": "nowhere"}, "neither a commit"),
        ({"start_from": "gone"}, "gone has been cleaned up"),
        ({"start_from": "--all"}, "--from cannot be"),
        ({"start_from": "HEAD~1", "dirty": True}, "is another commit"),
        ({"dirty": True, "resume": True}, "--resume keeps"),
        ({"dirty": True, "branch": "not..valid"}, "cannot be a git branch's name"),
    ]:
        assert words in site.refused(local_client, "fix", **options).message
    assert start_refs(local, project) == []
    site.assert_workers(0)


def test_a_dot_in_a_name_is_refused_with_a_name_that_works(project, local_client):
    with pytest.raises(OrcaError) as refusal:
        local_client.spawn("lr0.01", backend="custom", command=IDLE, local_project=str(project))
    assert "lr0_01" in refusal.value.hint
