"""Thin fixtures over tests/support. A test that needs another kind of node calls `add_node`."""

import signal

import pytest

pytest.register_assert_rewrite("tests.support")

from node_agent.workers.sandbox import levels  # noqa: E402
from tests.support import outside, repositories  # noqa: E402
from tests.support.sandbox import Sandbox  # noqa: E402


def pytest_configure():
    # `&` and nohup start us with these ignored, which every child would inherit. A handler is not.
    for number in (signal.SIGHUP, signal.SIGINT, signal.SIGQUIT):
        if signal.getsignal(number) == signal.SIG_IGN:
            signal.signal(number, lambda *_: None)


@pytest.fixture(scope="session")
def bubblewrap():
    """For a test that spawns with `--sandbox`. Returns what this machine can do."""
    found = levels.find()
    if found.level != "bubblewrap":
        outside.give_up(found.problem)
    return found


@pytest.fixture
def sandbox():
    with Sandbox() as made:
        yield made


@pytest.fixture
def pm(sandbox):
    """The PM's machine, with no node configured."""
    return sandbox.pm


@pytest.fixture
def node(sandbox):
    """The node `gpu1`, behind a real sshd, installed and configured."""
    return sandbox.add_node()


@pytest.fixture
def local(sandbox):
    """The PM's machine as the node `local`, installed and configured. The cheapest node."""
    return sandbox.add_local()


@pytest.fixture
def client(pm, node):
    """An in-process `Node` for `node`. While it lives, os.environ is the PM's."""
    with pm.client(node.name) as made:
        yield made


@pytest.fixture
def local_client(local):
    """An in-process `Node` for `local`. While it lives, os.environ is the PM's."""
    with local.client("local") as made:
        yield made


@pytest.fixture
def project(sandbox):
    """A git checkout on the PM, with a bare origin that every node can reach."""
    return repositories.make_project(sandbox)
