"""What the end of a turn means, what keys have answered, and what a resumed agent is told."""

import pytest

from tests.support.agent_workers import needing_approval
from tests.support.model_server import Call, Say
from tests.support.waiting import wait_until

UNTIL_GO = "while [ ! -e go ]; do sleep 0.1; done"


def test_keys_name_their_question_and_a_resume_keeps_its_prompt(model, hire, backend):
    worker = hire(backend)
    asking = [needing_approval(backend, f"python3 -c 'print({n})'") for n in (111, 222)]
    question = "Which parser shall I keep?\n- the old\n- the new"
    script = model.script("run the tests", *asking, Say(f"{'A long story. ' * 300}\n\n{question}"))
    worker.spawn("--prompt", "Fix it, and run the tests often.", "--trust-worktree")
    worker.reaches(activity="needs_input")

    moved = worker.client.send_keys("fix", ["Down", "Up"])
    assert ("print(111)" in moved.question, moved.answered) == (True, False)
    for number in (111, 222):
        wait_until(lambda n=number: f"print({n})" in (worker.status().question or ""))
        effect = worker.ctl("send", "--keys", "1").stdout.splitlines()[1]
        assert effect.startswith("answered: ")
        assert f"print({number})" in effect

    assert "Which parser shall I keep?" in worker.ctl("wait", code=2).stdout
    need = worker.status().needs_you
    assert (need.reason, need.message) == ("question", question)
    assert "no question was open" in worker.ctl("send", "--keys", "1").stdout

    worker.ctl("stop")
    script.add(Say("Ran them."))
    worker.spawn("--resume", "--prompt", "run the tests")
    assert "run the tests" in script.wait_until_played().prompts[-1]
    assert worker.reaches(activity="idle", last_message="Ran them.").question is None


def test_a_resume_adds_its_prompt_to_the_task_file(hire):
    worker = hire("custom")
    worker.spawn("--command", "true", "--prompt", "Do not run the tests")
    for _ in range(2):
        worker.reaches(state="succeeded")
        worker.spawn("--resume", "--prompt", "run the tests")
        task = (worker.worktree / ".orca-worker/TASK.md").read_text()
        assert task == "Do not run the tests\n\nrun the tests"


@pytest.mark.parametrize("kind", ["shell", "subagent"])
def test_an_agent_that_waits_for_a_background_task_does_not_need_you(node, model, hire, kind):
    worker = hire("claude-code")
    node.write(".claude/settings.json", '{"permissions": {"allow": ["Bash"]}}')
    background = {"description": "the slow part", "run_in_background": True}
    if kind == "shell":
        step = Call("Bash", {"command": UNTIL_GO, **background})
    else:
        step = Call("Agent", {"prompt": "the errand", **background})
    model.script("the task", step, Say("I will wait for it."), Say("Shall I go on?"))
    model.script("the errand", Call("Bash", {"command": UNTIL_GO}), Say("Back."))
    worker.spawn("--prompt", "the task", "--trust-worktree")
    worker.reaches(last_message="I will wait for it.")

    worker.ctl("wait", "--timeout", "3", code=124)
    status = worker.status()
    assert status.needs_you is None
    assert status.activity == "working" or status.background_tasks == ["the slow part"]
    (worker.worktree / "go").touch()
    assert "Shall I go on?" in worker.ctl("wait", code=2).stdout


@pytest.mark.parametrize(
    ("reply", "question"),
    [
        ("Done.\n**Merge it now?**", "**Merge it now?**"),
        ("Should I use `a` or `b`? Tell me.", "Should I use `a` or `b`? Tell me."),
        ("好。\n要继续吗\uff1f", "要继续吗\uff1f"),
        ("See https://example.invalid/a?b=1 and `x?` in\n```\nwhat?\n```", None),
        (f"Why did it fail? {'Because of this. ' * 100}", None),
    ],
)
def test_the_question_at_the_end_of_a_reply(reply, question):
    from node_agent.workers.agents.turns import closing_question

    assert closing_question(reply) == question
