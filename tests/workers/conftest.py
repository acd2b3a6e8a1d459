import pytest

from tests.support.workers import Site


@pytest.fixture
def site(pm, local, project):
    """A repository and its clone on the node `local`, which is the cheapest."""
    return Site(pm, local, project)


@pytest.fixture
def remote_site(pm, node, project):
    """A repository and its clone on a node behind sshd."""
    return Site(pm, node, project)
