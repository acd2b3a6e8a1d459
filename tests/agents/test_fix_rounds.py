"""`--fix-rounds` with the real agents."""

import json

from tests.support.agent_workers import committing, reporting
from tests.support.model_server import Say
from tests.support.workers import Site

CHECK = "echo missing-$((6 * 7)); test -e third"


def attempt(backend, name):
    return [*committing(backend, name), reporting(backend, "done"), Say("Done.")]


def fix_messages(site):
    [job] = [job for job in site.jobs() if job.name.startswith("fix-")]
    messages = json.loads((job / "agent.json").read_text())["messages"]
    return [one for one in messages if one["operation_id"].startswith("fix:") and one["confirmed"]]


def test_failures_go_back_until_the_check_passes(hire, model, pm, node, project):
    worker = hire(backend := "claude-code")
    model.script(
        "the task", *(s for n in ("first", "second", "third") for s in attempt(backend, n))
    )
    worker.spawn(
        "--trust-worktree", "--prompt", "the task", "--verify-cmd", CHECK, "--fix-rounds", 3
    )

    assert "done, 3 commits ahead, verified" in worker.ctl("wait", "--timeout", 120).stdout

    assert len(fix_messages(Site(pm, node, project, worker.clone))) == 2
    assert worker.status().fix_rounds_used == 2
    said = worker.ctl("transcript").stdout
    assert "missing-42" in said and "fix round 2 of 3" in said


def test_a_round_waits_for_a_slot_and_none_is_sent_past_the_limit(hire, model, pm, node, project):
    worker = hire(backend := "codex")
    site = Site(pm, node, project, worker.clone)
    pm.configure(node.name, max_workers=1)
    model.script("the task", *attempt(backend, "first"), *attempt(backend, "second"))
    check = f"until test -e ~/go; do sleep 0.05; done; {CHECK}"
    worker.spawn(
        "--trust-worktree", "--prompt", "the task", "--verify-cmd", check, "--fix-rounds", 1
    )
    worker.reaches(checking=True)
    site.spawn("other")
    node.write("go", "")

    worker.reaches(fix_obstacle=f"unfinished workers on {node.name}: 1; max_workers is 1")
    assert worker.status().needs_you is None
    worker.client.stop("other")

    said = worker.ctl("wait", "--timeout", 120, code=2).stdout
    assert "failed its check, 2 commits ahead" in said and "missing-42" in said
    assert len(fix_messages(site)) == 1
