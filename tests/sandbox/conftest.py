import pytest

from tests.agents.conftest import backend, hire, model, node
from tests.sandbox.targets import Targets

__all__ = ["backend", "hire", "model", "node"]


@pytest.fixture(scope="session", autouse=True)
def support(bubblewrap):
    """What this machine can do."""
    return bubblewrap


@pytest.fixture
def targets():
    """Makes `Targets`, and closes them."""
    made = []
    yield lambda *arguments: made.append(Targets(*arguments)) or made[-1]
    for one in made:
        one.close()
