"""scripts/test_versions.sh also runs this, since releases of git differ here."""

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
