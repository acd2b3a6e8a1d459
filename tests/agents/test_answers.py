"""Answering the real agents: permission dialogs, lists of choices and questions in prose."""

import json

import pytest

from controller import OrcaError
from node_agent.protocol.answers import Answer
from tests.support.agent_workers import needing_approval
from tests.support.model_server import Call, Say
from tests.support.waiting import wait_until


def asking(backend, *texts, several=False):
    """The step with which that agent asks questions, each with the choices Red, Blue and Green."""
    options = [{"label": label, "description": "a colour"} for label in ("Red", "Blue", "Green")]
    questions = [
        {"question": text, "header": f"Q{at}", "id": f"q{at}", "options": options}
        | {"multiSelect": several}
        for at, text in enumerate(texts)
    ]
    tool = "AskUserQuestion" if backend == "claude-code" else "request_user_input"
    return Call(tool, {"questions": questions})


def choices_on(screen):
    return screen.rpartition("1. Yes")[2]


def creating(backend, name):
    return needing_approval(backend, f'python3 -c \'open("{name}", "a").write("x")\'')


def peeking(node, backend, name):
    """A step that needs approval, and that the agent may run beside another."""
    if backend == "claude-code":
        return Call("Read", {"file_path": str(node.write(f"{name}/file", name))})
    return creating(backend, name)


def next_question(worker, before):
    """Wait for a question other than the one with this id, and return the worker's status."""

    def is_new():
        status = worker.status()
        return status.question_id not in (None, before) and status

    try:
        return wait_until(is_new, "the next question", 60)
    except AssertionError as error:
        raise AssertionError(f"{error}\n{worker.status()}\n{worker.screen()}") from None


def test_every_kind_of_question_is_answered_once(node, model, hire, backend):
    worker = hire(backend)
    node.write(".claude.json", json.dumps({"hasCompletedOnboarding": True}))
    node.write(
        ".codex/config.toml", "[features]\ndefault_mode_request_user_input = true\n", append=True
    )
    script = model.script(
        "the task",
        creating(backend, "allowed"),
        creating(backend, "allowed"),
        asking(backend, "Which first?", "Which second?"),
        creating(backend, "declined"),
        Say("Shall I go on?"),
        creating(backend, "refused"),
    )
    worker.spawn("--prompt", "the task")

    trust = next_question(worker, None)
    assert "1. " in worker.ctl("answer", "perhaps", code=1).stderr
    assert "Trust this" in worker.ctl("answer", "yes").stdout

    first = next_question(worker, trust.question_id)
    assert f"--question {first.question_id}" in worker.ctl("wait", code=2).stderr
    stale = worker.ctl("answer", "yes", "--question", trust.question_id, code=1)
    assert first.question_id in stale.stderr
    assert "no choice 9" in worker.ctl("answer", "9", code=1).stderr
    once = Answer(session="fix", operation_id="once", answer="yes")
    answered = worker.client._call(once)
    assert (answered.question_id, answered.confirmed) == (first.question_id, True)
    assert "allowed" in answered.question

    # The same words are asked again, and the repeat of a lost reply must leave them open.
    second = next_question(worker, first.question_id)
    repeat = worker.client._call(once)
    assert (repeat.repeated, repeat.question_id) == (True, first.question_id)
    assert second.question == first.question
    assert worker.status().question_id == second.question_id
    assert (worker.worktree / "allowed").read_text() == "x"
    assert worker.client.answer("fix", 1, question_id=second.question_id).confirmed

    form = next_question(worker, second.question_id)
    assert "Which first? (Red / Blue / Green)" in form.question
    page = worker.client.answer("fix", "2")
    assert (page.chosen, page.confirmed) == (["Blue"], True)
    assert "Which second?" in page.agent.question
    with pytest.raises(OrcaError, match="Which second"):
        worker.client.answer("fix", "1", question_id=form.question_id)
    assert worker.client.answer("fix", "3 shades of é; `mauve`").confirmed

    declined = next_question(worker, page.agent.question_id)
    assert "declined" in declined.question
    assert "Blue" in script.requests[-1].tool_results[-1]
    assert "3 shades of é; `mauve`" in script.requests[-1].tool_results[-1]
    instead = worker.client.answer("fix", "Leave that file alone.")
    assert instead.confirmed
    assert instead.chosen[0].startswith("No")

    prose = worker.reaches(activity="idle", question="Shall I go on?")
    assert script.requests[-1].text.count("Leave that file alone.") == 1
    assert worker.client.answer("fix", "Go on.", question_id=prose.question_id).confirmed
    assert "refused" in next_question(worker, prose.question_id).question
    assert "Go on." in script.requests[-1].text
    assert "chose: No" in worker.ctl("answer", "no").stdout
    worker.reaches(activity="idle", question_id=None)
    assert "no open question" in worker.ctl("answer", "yes", code=1).stderr
    assert (worker.worktree / "allowed").read_text() == "xx"
    assert not {"declined", "refused"} & {path.name for path in worker.worktree.iterdir()}

    # Tools that run side by side fire their hooks together, and show their dialogs in turn.
    script.add([peeking(node, backend, name) for name in ("apple", "pear")], Say("Seen."))
    worker.client.send("fix", "Look at both.")
    named = []
    for _ in range(2):
        status = wait_until(lambda: (s := worker.status()).screen and s, "a dialog", 60)
        answered = worker.client.answer("fix", "yes")
        assert answered.confirmed
        (shown,) = [name for name in ("apple", "pear") if name in choices_on(status.screen)]
        assert shown in answered.question
        named.append(shown)
    assert sorted(named) == ["apple", "pear"]
    worker.reaches(last_message="Seen.", activity="idle")

    if backend == "claude-code":  # Codex has no questions that take several choices.
        script.add(asking(backend, "Which ones?", several=True), Say("Thanks."))
        worker.client.send("fix", "One more.")
        next_question(worker, None)
        assert worker.client.answer("fix", "1,3").chosen == ["Red", "Green"]
        worker.reaches(last_message="Thanks.")
        assert "Red, Green" in script.requests[-1].tool_results[-1]
