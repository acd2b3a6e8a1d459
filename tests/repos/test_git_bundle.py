"""scripts/test_versions.sh also runs this, since releases of git differ here."""

from node_agent.system.tools import git_bundle
from node_agent.system.tools.git import Git


def test_only_what_the_repository_has_is_whole(pm, project):
    pm.git(project, "tag", "-am", "A tree", "of-a-tree", "HEAD^{tree}")
    present = pm.git(project, "rev-parse", "HEAD", "of-a-tree").split()
    with pm.in_process():
        found = [git_bundle.is_whole(Git(str(project)), sha) for sha in [*present, "1" * 40]]
    assert found == [True, True, False]
