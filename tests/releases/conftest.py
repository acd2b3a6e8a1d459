import pytest

from tests.support import release_0_1


class Release:
    """One release's orca-ctl on the PM."""

    def __init__(self, pm, program):
        self._pm, self._program = pm, program

    def __call__(self, command, *words, **options):
        """Run a command, and return its JSON."""
        return self._pm.run(self._program, "--json", command, *words, **options).json

    def job(self, session):
        return self("status", session)["jobs"][0]


@pytest.fixture(params=["upgrade", "downgrade"])
def releases(request, pm):
    """The release that starts some work, and the one that takes it over."""
    release_0_1.add_to(pm)
    pair = [Release(pm, release_0_1.PROGRAM), Release(pm, "orca-ctl")]
    return pair if request.param == "upgrade" else pair[::-1]
