"""Clones, bases and worktrees, against real git, in this process."""

import os
from concurrent.futures import ThreadPoolExecutor

import pytest

from controller import config, repository
from node_agent.protocol.errors import OrcaError
from node_agent.protocol.frames import NodeSettings
from node_agent.protocol.repos import origin_key, without_credentials
from node_agent.system.context import Context
from node_agent.system.process import programs
from node_agent.system.tools.git import find_checkout
from node_agent.workers.repos import base, clones, worktrees
from tests.support import repositories

CONTEXT = Context(NodeSettings("local"), None)


@pytest.fixture
def clone(local, project):
    local.run("git", "clone", "-q", local.git(project, "remote", "get-url", "origin"), "clone")
    local.configure("local", remote_root="~/clone")
    with local.in_process():
        yield find_checkout(str(local.home / "clone"))


def described(project):
    here = repository.require(str(project))
    return here, here.fetch_base("local", config.entry("local"))


def plan(clone, name="fix", job="fix-0000aaaa"):
    sha = clone.git("rev-parse", "origin/main")
    return worktrees.plan(
        clone,
        branch=f"node-n/{name}",
        base_ref="origin/main",
        base_sha=sha,
        session="s",
        job_id=job,
    )


def leftovers(clone):
    return clone.git("branch", "--list", "node-n/*"), clone.git("worktree", "list").count("\n")


def push(local, project, content):
    sha = repositories.commit(local, project, {"file": content})
    local.git(project, "push", "-q")
    return sha


def refusal(function, *arguments):
    with pytest.raises(OrcaError) as raised:
        function(*arguments)
    return raised.value.code


@pytest.mark.parametrize(
    "url",
    [
        "git@GitHub.com:team/app.git",
        "ssh://git@github.com:22/team/app",
        "ssh://git:s3cret@github.com/team/app",
        "https://me:s3cret@github.com/team/app.git/",
        "https://s3cret@github.com/team/app",
        "https://me@corp:s3cret@github.com/team/app.git?token=s3cret",
    ],
)
def test_every_spelling_of_an_origin_has_one_key_and_no_secret(url):
    assert origin_key(url) == origin_key("github.com/team/app") == "github.com/team/app"
    assert "s3cret" not in without_credentials(f"fatal: unable to access '{url}': 403")


def test_what_is_wrong_with_a_clone_is_named(sandbox, local, project, clone):
    _, repo = described(project)
    local.write("plain/file", "")
    local.write("clone/inside/file", "")
    repositories.make_project(sandbox, "other")
    for root, code in {
        "absent": "ROOT_MISSING",
        "plain": "ROOT_NOT_GIT",
        "plain/file": "ROOT_NOT_GIT",
        "clone/inside": "ROOT_NOT_GIT",
        "other": "WRONG_REPOSITORY",
    }.items():
        repo.root = root
        assert refusal(clones.open_clone, repo, CONTEXT) == f"REMOTE_NODE_{code}"


def test_a_git_that_does_not_run_is_not_a_bad_clone(local, project, clone, monkeypatch):
    _, repo = described(project)
    broken = local.add_program("broken-git", "echo 'accept the Xcode licence' >&2; exit 69")
    monkeypatch.setattr(programs, "find", lambda _name: str(broken))
    assert refusal(clones.open_clone, repo, CONTEXT) == "REMOTE_NODE_GIT_UNAVAILABLE"


def test_a_hooks_variables_do_not_misdirect_us(project, clone, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setenv("GIT_DIR", f"{clone.root}/.git")
        assert repository.require(str(project)).common_dir == f"{project}/.git"


def test_the_base_is_origins_head_where_there_is_no_main(sandbox, clone):
    assert described(repositories.make_project(sandbox, "old", branch="trunk"))[1].base_ref == (
        "origin/trunk"
    )


def test_a_push_between_the_two_fetches_is_retried(local, project, clone):
    here, repo = described(project)
    newer = push(local, project, "newer")

    def attempt(repo):
        base.require_base(clone, repo, CONTEXT)
        return repo.base_sha

    assert here.with_base(None, repo, attempt) == newer


def test_a_mirror_that_lags_is_a_mismatch_and_a_lost_one_a_failed_fetch(local, project, clone):
    local.run("git", "clone", "-q", "--bare", "clone", "mirror")
    clone.git("remote", "set-url", "origin", str(local.home / "mirror"))
    push(local, project, "newer")
    here, repo = described(project)

    def attempt(repo):
        base.require_base(clone, repo, CONTEXT)

    assert refusal(here.with_base, None, repo, attempt) == "REMOTE_NODE_BASE_MISMATCH"
    (local.home / "mirror").rename(local.home / "gone")
    assert refusal(here.with_base, None, repo, attempt) == "REMOTE_NODE_GIT_FETCH_FAILED"


def test_the_pm_sends_only_what_the_node_lacks(local, project, clone, local_client):
    push(local, project, os.urandom(300_000))
    local.ctl("config", "set", "-n", "local", "git_source", "pm", cwd=project)
    sizes = []
    for content in ("one", "two"):
        sha = push(local, project, content)
        here, repo = described(project)
        here.with_base(
            local_client._connection, repo, lambda r: base.require_base(clone, r, CONTEXT)
        )
        assert clone.git("rev-parse", "pm/main") == sha
        sizes.append(int(local_client.notes[-1].split("(")[1].split()[0].replace(",", "")))
    assert sizes[0] > 300_000 and sizes[1] < 2_000


def test_24_at_once_all_get_the_base_and_a_worktree(local, project, clone):
    sha = push(local, project, "newer")

    def one(number):
        _, repo = described(project)
        base.require_base(clones.open_clone(repo, CONTEXT), repo, CONTEXT)
        worktree = plan(clone, f"b{number}", f"job-{number:08}")
        worktrees.create(worktree)
        worktrees.check_isolation(worktree)
        return worktree

    with ThreadPoolExecutor(24) as pool:
        made = list(pool.map(one, range(24)))

    assert {worktree.base_sha for worktree in made} == {sha}
    assert leftovers(clone)[1] == 24
    local.write(f"{made[0].context_dir}/STATUS.json", "{}")
    assert local.git(made[0].path, "status", "--porcelain") == ""
    assert local.git(made[0].path, "ls-files").split() == ["README.md", "file"]


def test_undo_follows_a_kill_after_any_git_command(clone, monkeypatch):
    worktree, run = plan(clone), programs.run
    for allowed in range(4):
        budget = iter(range(allowed))

        def dying(*arguments, budget=budget, **options):
            done = run(*arguments, **options)
            if next(budget, None) is None:
                raise KeyboardInterrupt
            return done

        with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
            patch.setattr(programs, "run", dying)
            worktrees.create(worktree)
        worktrees.undo(worktree)
        worktrees.undo(worktree)
        assert leftovers(clone) == ("", 0)
    worktrees.create(worktree)
    worktrees.check_isolation(worktree)


def test_undo_spares_a_branch_that_is_not_its_own(clone):
    first, second = plan(clone), plan(clone, job="fix-0000bbbb")
    worktrees.create(first)
    assert refusal(worktrees.create, second) == "BRANCH_EXISTS"
    assert refusal(worktrees.create, plan(clone, "fix/deeper", "c")) == "BRANCH_EXISTS"
    worktrees.undo(second)
    worktrees.check_isolation(first)


def test_a_worktree_that_has_moved_on_is_not_isolated_and_keeps_its_commit(local, clone):
    worktree = plan(clone)
    worktrees.create(worktree)
    local.git(worktree.path, "commit", "-qm", "By a setup command", "--allow-empty")
    assert refusal(worktrees.check_isolation, worktree) == "NOT_ISOLATED"
    worktrees.undo(worktree)
    assert leftovers(clone) == ("  node-n/fix", 0)


def test_a_bad_branch_name_is_refused(clone):
    assert refusal(plan, clone, "two words") == "USAGE"
