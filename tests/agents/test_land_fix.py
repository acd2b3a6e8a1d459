"""`land --fix` with the real agents, which must be able to follow it without asking."""

from tests.support import repositories
from tests.support.agent_workers import committing, reporting, write_file
from tests.support.model_server import Say, Shell


def test_an_agent_resolves_the_conflict_that_it_is_sent(hire, backend, model, pm, project):
    worker = hire(backend)
    finish = [reporting(backend, "done"), Say("Done.")]
    script = model.script("the task", *committing(backend, "notes"), *finish)
    worker.spawn("--trust-worktree", "--prompt", "the task", "--verify-cmd", "test -s notes")
    worker.ctl("wait", "--timeout", 120)
    target = repositories.commit(pm, project, {"notes": "the user's"})
    script.add(
        Shell(f"git rebase {target}"),
        write_file(backend, "resolved", "both"),
        Shell("git add resolved notes && git mv -f resolved notes && git commit --no-edit"),
        Shell("git rebase --continue"),
        *finish,
    )

    [kept] = pm.ctl_json("land", "fix", "--fix", cwd=project, code=1)["workers"]

    assert (kept["conflicts"], kept["fix_sent"]) == (["notes"], True)
    worker.ctl("wait", "--timeout", 120)
    said = pm.ctl("land", "fix", cwd=project).stdout
    assert "verified" in said and "rewritten" not in said
    assert pm.git(project, "for-each-ref", "refs/orca/rescue") == ""
    assert (project / "notes").read_text().strip() == "both"
    assert pm.git(project, "rev-parse", "main~") == target
