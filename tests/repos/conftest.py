from pathlib import Path

import pytest

from tests.support import repositories
from tests.support.workers import IDLE, Site


def is_supervisors_cache(path):
    """A worker's supervisor writes these into its git directory, at moments of its own."""
    return path.name in ("orca-changed-files.json", "orca-commits-ahead.json")


class Worker:
    """An idle worker, whose work the test does for it."""

    def __init__(self, site, client, session="fix", branch="fix", **options):
        self.site, self.client, self.session = site, client, session
        self.pm, self.node = site.pm, site.node
        spawned = client.spawn(
            session,
            branch=branch,
            backend="custom",
            command=IDLE,
            local_project=str(site.project),
            **options,
        )
        self.path = Path(spawned.worktree)
        self.branch = spawned.remote_branch

    def git(self, *arguments, **options):
        return self.node.git(self.path, *arguments, **options)

    def write(self, files):
        for name, content in files.items():
            self.node.write(self.path / name, content)

    def commit(self, files, message="Change files"):
        return repositories.commit(self.node, self.path, files, message)

    def report(self, status):
        self.write({".orca-worker/STATUS.json": f'{{"status": "{status}"}}'})

    def status(self, **options):
        return self.client.status(self.session, **options).jobs[0]

    def cleanup(self, **options):
        return self.client.cleanup(self.session, **options)

    def on_pm(self, *arguments, **options):
        return self.pm.git(self.site.project, *arguments, **options)


@pytest.fixture
def hire(local, project, local_client):
    """Spawn workers on `local`, whose clone is apart from the PM's."""
    local.add_program("gh", "echo 'no GitHub here' >&2; exit 1")
    site = Site(local, local, project)
    return lambda *session, **options: Worker(site, local_client, *session, **options)


@pytest.fixture
def worker(hire):
    return hire()


@pytest.fixture
def remote_worker(sandbox, pm, project):
    node = sandbox.add_node(relay=True)
    for machine in (pm, node):
        machine.add_program("gh", "echo 'no GitHub here' >&2; exit 1")
    site = Site(pm, node, project)
    with pm.client(node.name) as client:
        yield Worker(site, client, verify_cmds=["test -f feature.py"])
