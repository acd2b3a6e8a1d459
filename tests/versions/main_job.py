"""The main job, with the tmux, git and Codex that scripts/test_versions.sh has installed.

The file's name keeps it out of the ordinary test run.
"""

from tests.support import agent_programs, agent_workers, outside
from tests.support.agent_workers import committing, reporting
from tests.support.model_server import ModelServer, Say


def finishing(name):
    return [*committing("codex", name), reporting("codex", "done"), Say(f"{name} is there.")]


def test_from_provision_to_cleanup(sandbox, pm, project, monkeypatch):
    codex_version = outside.ENVIRON["ORCA_TEST_CODEX"]
    monkeypatch.setattr(agent_programs, "CODEX", (agent_programs.CODEX[0], codex_version))
    node = sandbox.add_node(installed=False)
    with ModelServer() as model, pm.client(node.name) as client:
        agent_workers.equip(node, model, "codex")
        tools = pm.ctl_json("provision", "-n", node.name, cwd=project)["probe"]["tools"]
        assert all(tools[name] == outside.program(name) for name in ("tmux", "git"))
        (examined,) = pm.ctl_json("doctor", cwd=project)["nodes"]
        said = {finding["check"]: finding["message"] for finding in examined["findings"]}
        assert codex_version in said["codex"]

        script = model.script("the task", *finishing("first"))
        worker = agent_workers.Worker(pm, node, client, project, "codex", "fix")
        worker.spawn("--trust-worktree", "--prompt", "the task")
        worker.ctl("wait", "--timeout", 120)
        worker.reaches(activity="idle")
        script.add(*finishing("second"))
        assert pm.ctl_json("send", "fix", "Add a second file.")["confirmed"]
        worker.ctl("wait", "--timeout", 120)
        worktree = worker.worktree
        tip = node.git(worktree, "rev-parse", "HEAD")
        # Cleanup has more to do when there are changes to rescue.
        node.write(worktree / "unfinished", "draft")

        worker.ctl("collect", cwd=project)
        assert {"first", "second"} <= set(pm.git(project, "ls-tree", "--name-only", tip).split())
        worker.ctl("cleanup", "--force-with-reason", "A draft is left.", cwd=project)
        assert not worktree.exists()
