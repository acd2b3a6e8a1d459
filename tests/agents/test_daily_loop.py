"""The real Claude Code and Codex, from an unpushed, dirty branch to landed work."""

import shlex

from tests.support.agent_workers import PROVIDER
from tests.support.daily_loop import QUESTION, TASKS, DailyLoop


def test_spawn_answer_diff_and_land_with_a_conflict(pm, node, project, model):
    loop = DailyLoop(pm, node, project, model)

    def ctl(*words, code=0):
        return pm.ctl(*words, cwd=project, code=code)

    def answer_as_suggested(session, answer):
        waited = ctl("wait", session, code=2)
        *words, _placeholder = shlex.split(waited.stderr.rpartition("next: orca-ctl ")[2])
        assert words[0] == "answer"
        ctl(*words, answer)
        return waited.stdout

    usual = ["--dirty", "--api-provider", PROVIDER]
    ctl("spawn", "dates", TASKS["dates"], *usual)
    ctl("spawn", "units", TASKS["units"], *usual, "--worker-backend", "codex")
    assert "cat notes draft" in answer_as_suggested("dates", "yes")
    assert QUESTION in answer_as_suggested("units", "Metric.")
    done = ctl("wait", "dates", "units")
    assert done.stdout.count("1 commit ahead") == 2
    assert "features" in ctl("status").stdout

    assert "next: orca-ctl diff units" in done.stderr
    shown = ctl("diff", "units")
    assert "next: orca-ctl land units" in shown.stderr
    changes = shown.stdout
    assert "-none\n+units" in changes and "draft" not in changes and "notes" not in changes

    assert "--fix" in ctl("land", "units", "dates", code=1).stdout
    assert pm.git(project, "show", "HEAD:features") == "dates"
    ctl("land", "units", "--fix", code=1)
    assert "Both are on." in ctl("wait", "units").stdout
    assert {"-dates", "+dates units"} < set(ctl("diff", "units").stdout.splitlines())
    ctl("land", "units")

    loop.assert_landed()
