"""A day's work for two real agents, which a test then drives as the PM.

The PM is on an unpushed branch, with uncommitted files. Claude Code (`dates`) asks for permission,
and Codex (`units`) asks in prose. Both rewrite one line, so the second to land conflicts.
"""

import re

from tests.support import agent_workers, repositories
from tests.support.agent_workers import needing_approval, reporting, write_file
from tests.support.model_server import Call, Say, Shell

BRANCH = "feature"
TASKS = {"dates": "Turn on the dates.", "units": "Turn on the units."}
BACKENDS = {"dates": "claude-code", "units": "codex"}
QUESTION = "Metric or imperial?"


class DailyLoop:
    def __init__(self, pm, node, project, model):
        self.pm, self.node, self.project = pm, node, project
        repositories.clone(pm, project, node)
        agent_workers.equip(node, model, *BACKENDS.values())
        node.write(".claude.json", '{"hasCompletedOnboarding": true}')
        pm.ctl("config", "set", "defaults.trust_worktree", "true")

        self.pushed = pm.git(project, "ls-remote", "origin")
        pm.git(project, "switch", "-qc", BRANCH)
        settings = 'backend = "claude-code"\nverify = ["grep -qv none features"]\n'
        files = {".orca-fleet.toml": settings, "features": "none\n", "notes": "committed\n"}
        repositories.commit(pm, project, files)
        pm.write(project / "notes", "edited\n")
        pm.write(project / "draft", "untracked\n")
        self.dirt = pm.git(project, "status", "--porcelain")

        self.dates = model.script(
            TASKS["dates"],
            needing_approval(
                "claude-code", "python3 -c 'import os; os.system(\"cat notes draft\")'"
            ),
            *_committing("claude-code", "dates"),
            Say("The dates are on."),
        )
        self.units = model.script(
            TASKS["units"],
            Say(QUESTION),
            *_committing("codex", "units"),
            Say("The units are on."),
            _rebase_as_asked,
            write_file("codex", "features", "dates units"),
            Shell("git add features && git commit --no-edit && git rebase --continue"),
            reporting("codex", "done"),
            Say("Both are on."),
        )

    def assert_landed(self):
        """Both changes are in the branch, and the PM's own files and origin are as they were."""
        pm, project = self.pm, self.project
        assert "edited\nuntracked" in self.dates.wait_until_played().tool_results[0]
        asked = self.units.wait_until_played()
        assert "Metric." in asked.prompts[-2] and "features" in asked.prompts[-1]
        assert pm.git(project, "show", f"{BRANCH}:features") == "dates units"
        assert (project / "features").read_text() == "dates units\n"
        assert pm.git(project, "status", "--porcelain") == self.dirt
        assert pm.git(project, "log", BRANCH, "--", "draft") == ""
        assert pm.git(project, "show", f"{BRANCH}:notes") == "committed"
        assert pm.git(project, "ls-remote", "origin") == self.pushed
        assert [job["cleaned_up"] for job in pm.ctl_json("status")["jobs"]] == [True, True]


def _committing(backend, feature):
    # Claude Code overwrites only a file that it has read.
    read = [Call("Read", {"file_path": "features"})] if backend == "claude-code" else []
    commit = Shell(f"git add features && git commit -m 'Turn on {feature}'")
    return [*read, write_file(backend, "features", feature), commit, reporting(backend, "done")]


def _rebase_as_asked(request):
    return Shell(re.search(r"^ +(git rebase .*)$", request.prompts[-1], re.MULTILINE)[1])
