import pytest

from node_agent.workers.sandbox import levels
from tests.agents.conftest import backend, hire, model, node
from tests.sandbox.targets import Targets

__all__ = ["backend", "hire", "model", "node"]


@pytest.fixture(scope="session", autouse=True)
def support():
    """What this machine can do."""
    found = levels.find()
    if found.level != "bubblewrap":
        pytest.skip(found.problem)
    return found


@pytest.fixture
def targets():
    """Makes `Targets`, and closes them."""
    made = []
    yield lambda *arguments: made.append(Targets(*arguments)) or made[-1]
    for one in made:
        one.close()
