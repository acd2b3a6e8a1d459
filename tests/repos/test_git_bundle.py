"""scripts/test_versions.sh also runs this, since releases of git differ here."""

import pytest

from controller import OrcaError
from node_agent.system.tools import git_bundle
from node_agent.system.tools.git import Git, find_checkout


def test_only_what_the_repository_has_is_whole(pm, project):
    pm.git(project, "tag", "-am", "A tree", "of-a-tree", "HEAD^{tree}")
    present = pm.git(project, "rev-parse", "HEAD", "of-a-tree").split()
    with pm.in_process():
        found = [git_bundle.is_whole(Git(str(project)), sha) for sha in [*present, "1" * 40]]
    assert found == [True, True, False]


def test_a_ref_is_found_wherever_git_keeps_it(pm, project):
    with pm.in_process():
        git = find_checkout(str(project)).git
        head = git.commit("HEAD")
        assert (git.ref("refs/orca/a/b"), git.refs_in("refs/orca/a", "%(refname)")) == (None, [])
        git.keep("refs/orca/a/b", head)
        for _place in ("loose", "packed"):
            assert git.ref("refs/orca/a/b") == head
            assert git.refs_in("refs/orca/a/", "%(refname)") == ["refs/orca/a/b"]
            assert git.ref("refs/orca/a/c") is None
            git("pack-refs", "--all")


def test_a_bundle_leaves_out_what_they_have_and_ignores_what_we_lack(pm, project):
    base = pm.git(project, "rev-parse", "HEAD").strip()
    tree = pm.git(project, "rev-parse", "HEAD^{tree}").strip()
    pm.git(project, "commit", "--allow-empty", "-m", "New")
    path, refs = str(pm.home / "bundle"), ["refs/heads/main"]
    with pm.in_process():
        git = Git(str(project))
        assert git_bundle.create(git, path, refs, ["1" * 40, tree, base])
        assert f"\n-{base} ".encode() in (pm.home / "bundle").read_bytes()
        assert not git_bundle.create(git, path, refs, ["1" * 40, git.commit("HEAD")])
        with pytest.raises(OrcaError):
            git_bundle.create(git, path, ["refs/heads/absent"], [base])


def test_a_checkout_knows_which_branch_it_is_on(pm, project):
    pm.git(project, "worktree", "add", "-b", "main2", pm.home / "linked")
    refs = ("refs/heads/main", "refs/heads/main2")
    with pm.in_process():
        ours, linked = (find_checkout(str(path)) for path in (project, pm.home / "linked"))
        assert [*map(ours.is_on, refs), *map(linked.is_on, refs)] == [True, False, False, True]
        ours.git("checkout", "--detach")
        assert not ours.is_on(refs[0])
