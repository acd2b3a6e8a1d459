"""Which commit a worker starts from, what it is told is left out, and what git tells its build."""

from pathlib import Path

import pytest

from tests.support import repositories
from tests.support.workers import Site, spawn_words


@pytest.fixture
def site(local, project):
    return Site(local, local, project)


def test_the_base_follows_origins_default_branch_when_that_changes(site, local, local_client):
    project, origin = site.project, local.git(site.project, "remote", "get-url", "origin")
    local.git(project, "remote", "set-head", "origin", "main")
    local.git(project, "checkout", "-qb", "develop")
    sha = repositories.commit(local, project, {"new": "x"})
    local.git(project, "push", "-q", "origin", "develop")
    local.git(origin, "symbolic-ref", "HEAD", "refs/heads/develop")

    done = local.ctl(*spawn_words(local, "fix"), cwd=project)

    assert f"from develop at {sha[:12]}" in done.stdout and "warning" not in done.stderr
    local.git(origin, "symbolic-ref", "HEAD", "refs/heads/nothing")
    assert site.call(local_client, "dangling").base_branch == "main"


def test_work_that_the_base_lacks_is_named_and_again_on_a_repeat(site, local, local_client):
    project = site.project
    repositories.commit(local, project, {"on-main": "x"})
    local.git(project, "checkout", "-qb", "feature")
    repositories.commit(local, project, {"on-feature": "x"})
    local.write(project / "README.md", "Edited.")
    local.write(project / "new \x1b[31m.py", "")

    feature, main, edits = warnings = site.call(local_client, "fix").warnings

    assert "without 2 commits of your branch feature" in feature
    assert "--from feature" in feature and "--dirty" in edits
    assert "without 1 unpushed commit of your branch main" in main
    assert "uncommitted edits (README.md) or untracked files (new .py)" in edits
    repeated = local.ctl(*spawn_words(local, "fix"), cwd=project)
    assert all(f"warning: {warning}" in repeated.stderr for warning in warnings)


@pytest.mark.parametrize("source", ["origin", "pm"])
def test_a_build_gets_the_pms_answers_from_git(local, project, local_client, source):
    local.git(project, "tag", "-am", "First", "v1.0")
    local.git(project, "tag", "nightly")
    local.git(project, "tag", "withdrawn")
    local.git(project, "remote", "add", "upstream", "https://me:s3cret@forge.invalid/team/app")
    local.git(project, "remote", "set-head", "origin", "main")
    local.ctl("config", "set", "-n", "local", "git_source", source, cwd=project)
    local.ctl("provision", "-n", "local", cwd=project)
    site = Site(local, local, project, local.home / "orca/project")
    assert local.git(site.root, "describe") == "v1.0"
    local.git(project, "checkout", "-qb", "release")
    repositories.commit(local, project, {"backport": "x"})
    local.git(project, "tag", "-am", "Off the base", "v1.0.1")
    local.git(project, "checkout", "-q", "main")
    repositories.commit(local, project, {"second": "x"})
    local.git(project, "tag", "-f", "nightly")
    local.git(project, "tag", "-d", "withdrawn")
    local.git(project, "tag", "-am", "Known only at origin", "v1.1")
    repositories.commit(local, project, {"third": "x"})
    local.git(project, "push", "-q", "origin", "main", "v1.1")
    local.git(project, "tag", "-d", "v1.1")

    spawned = site.call(local_client, "fix")

    assert spawned.warnings == []
    for question in (
        "describe --dirty",
        "show-ref --tags",
        "remote get-url origin",
        "rev-parse origin/main origin/HEAD",
        "rev-list --count HEAD",
    ):
        asked = question.split()
        assert local.git(spawned.worktree, *asked) == local.git(project, *asked), question
    assert local.git(spawned.worktree, "describe").startswith("v1.1-1-")
    upstream = local.git(spawned.worktree, "remote", "get-url", "upstream")
    assert upstream == "https://forge.invalid/team/app"


def test_the_users_own_clone_keeps_its_tags_and_its_differences_are_named(
    site, local, local_client
):
    local.git(site.root, "tag", "-am", "Mine", "mine")
    local.git(site.root, "tag", "-am", "Mine too", "v1")
    local.git(site.project, "tag", "v1")
    before = local.git(site.root, "show-ref", "--tags")
    local.git(site.root, "sparse-checkout", "set", "docs")

    spawned = site.call(local_client, "fix")

    sparse, tags = spawned.warnings
    assert "sparse checkout" in sparse and "`git describe`: mine, v1" in tags
    assert local.git(Path(spawned.worktree), "show-ref", "--tags") == before
