import pytest

from tests.support import agent_workers, repositories
from tests.support.model_server import ModelServer


@pytest.fixture
def model():
    with ModelServer() as server:
        yield server


@pytest.fixture
def node(sandbox):
    """Its home has a space and more, since paths in it pass through JSON, TOML and shells."""
    return sandbox.add_node(home="the nöde", max_workers=10)


@pytest.fixture
def hire(pm, node, client, project, model):
    """Makes a `Worker` that is not spawned yet, and installs its backend on the node."""
    root = repositories.clone(pm, project, node)

    def make(backend, session="fix"):
        agent_workers.equip(node, model, backend)
        worker = agent_workers.Worker(pm, node, client, project, backend, session)
        worker.clone = root
        return worker

    return make


@pytest.fixture(params=["claude-code", "codex"])
def backend(request):
    return request.param
