import pytest

from controller.client.files import FileClient
from tests.support.in_process import InProcess


@pytest.fixture
def home(tmp_path, monkeypatch):
    home = tmp_path.resolve() / "home"
    home.mkdir()
    monkeypatch.setenv("HOME", str(home))
    monkeypatch.delenv("XDG_CONFIG_HOME", raising=False)
    return home


@pytest.fixture
def link():
    return InProcess()


@pytest.fixture
def direct(home, link):
    """A client whose calls go straight to the handlers."""
    direct = FileClient("local")
    direct._connection = link
    return direct
