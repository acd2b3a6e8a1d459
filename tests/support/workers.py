"""Spawning `custom` workers, and looking at all that a spawn leaves on both machines."""

import json

import pytest

from node_agent.protocol.errors import OrcaError
from tests.support import outside, repositories

IDLE = "exec sleep 600"
_NO_ROOM = """
import os
from node_agent.system.store import disk

def rename(source, destination, real=disk.rename):
    if os.path.basename(destination) in {names!r} and os.path.exists({flag!r}):
        raise OSError(28, "No space left on device")
    real(source, destination)

disk.rename = rename
"""


def spawn_words(node, session, *extra, command=IDLE, backend="custom", branch=None):
    """The arguments of `orca-ctl spawn`. The branch is named after the session unless given."""
    words = ["spawn", "-n", node.name, "--session", session, "--branch", branch or session]
    return [*words, "--worker-backend", backend, *(["--command", command] * bool(command)), *extra]


def drive_node(node, prelude):
    """Have the node's server run the Python in `prelude` first, with its build importable."""
    path = _driver(node, "driver.py", prelude, "'serve', []")
    node.write(".local/share/orca-fleet/start", f"exec '{outside.PYTHON}' -I -S '{path}'\n")


def drive_supervisors(node, prelude, role="supervise"):
    """The same for each of its supervisors, or for what it starts in their place."""
    path = _driver(node, "supervisor.py", prelude, f"{role!r}, sys.argv[1:]")
    argv = [outside.PYTHON, "-I", "-S", str(path)]
    drive_node(
        node, f"from node_agent.system.store import build\nbuild.entry_argv = lambda _: {argv}"
    )


def _driver(node, name, prelude, arguments):
    (site,) = node.home.glob(".local/share/orca-fleet/builds/*/site-packages")
    boot = f"from node_agent import boot\nboot.main({arguments})\n"
    return node.write(name, f"import sys\nsys.path.insert(0, {str(site)!r})\n{prelude}\n{boot}")


def deny_supervisors_room(node, *names):
    """They find no room for files of these names until the file that this returns is removed."""
    flag = node.write("full", "")
    drive_supervisors(node, _NO_ROOM.format(flag=str(flag), names=names))
    return flag


def deny_servers_room(node, *names):
    """The same for the servers of new connections."""
    flag = node.write("full", "")
    drive_node(node, _NO_ROOM.format(flag=str(flag), names=names))
    return flag


class Site:
    """One of the PM's repositories, with its clone on one node."""

    def __init__(self, pm, node, project, root=None):
        self.pm = pm
        self.node = node
        self.project = project
        self.root = root or self._clone()

    def spawn(self, session, *extra, code=0, env=None, **choices):
        """The JSON that `orca-ctl spawn` prints, which must exit with `code`."""
        words = spawn_words(self.node, session, *extra, **choices)
        return self.pm.ctl_json(*words, cwd=self.project, code=code, env=env)

    def refusal(self, session, *extra, code, **choices):
        return self.spawn(session, *extra, code=code, **choices)["error"]

    def start_spawn(self, session, *extra, **choices):
        words = spawn_words(self.node, session, *extra, **choices)
        return self.pm.start("orca-ctl", *words, "--json", cwd=self.project)

    def probe(self, *extra, code=0):
        return self.pm.ctl_json("probe", "-n", self.node.name, *extra, cwd=self.project, code=code)

    def configure_node(self, **sections):
        """Set sections of the node's own config."""
        path = self.node.config_dir / "orchestration-personal.json"
        written = json.loads(path.read_bytes()) if path.exists() else {}
        self.node.write(path, json.dumps({**written, **sections}, default=str))

    def configure_project(self, **settings):
        origin = self.pm.git(self.project, "remote", "get-url", "origin")
        self.pm.configure(self.node.name, projects={origin: settings})

    def call(self, client, session, **choices):
        """Spawn through an in-process client, which is several times cheaper."""
        usual = {"branch": session, "backend": "custom", "command": IDLE}
        return client.spawn(session, local_project=str(self.project), **{**usual, **choices})

    def refused(self, client, session, **choices):
        with pytest.raises(OrcaError) as raised:
            self.call(client, session, **choices)
        return raised.value

    def ledger(self):
        """The entries of this repository's ledger for this node, by session."""
        directory = self.project / ".git/orchestration/remote-dispatches" / self.node.name
        return {path.stem: json.loads(path.read_text()) for path in directory.glob("*.json")}

    def lease_files(self):
        return sorted((self.root / ".git/orchestration/provider-leases").glob("*/*.json"))

    def jobs(self):
        return sorted(self.node.home.glob(f".local/state/orca/hosts/{self.node.name}/jobs/*"))

    def traces(self):
        """How many of each thing that a worker has are there."""
        branches = self.node.git(self.root, "for-each-ref", f"refs/heads/node-{self.node.name}")
        return {
            "branches": len(branches.splitlines()),
            "worktrees": len(list(self.root.parent.glob(f"{self.root.name}.worktrees/*"))),
            "registered": len(list(self.root.glob(".git/worktrees/*"))),
            "leases": len(self.lease_files()),
            "ledger": len(self.ledger()),
        }

    def assert_workers(self, count):
        assert self.traces() == dict.fromkeys(self.traces(), count)

    def _clone(self):
        if self.node is not self.pm:
            return repositories.clone(self.pm, self.project, self.node)
        root = self.pm.home / "clones" / self.project.name
        self.pm.run(
            "git", "clone", "-q", self.pm.git(self.project, "remote", "get-url", "origin"), root
        )
        self.pm.configure("local", remote_root=root)
        return root
