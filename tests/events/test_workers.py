"""A worker's events, which its node writes while no reader is there to find them."""

import json

from tests.support import agent_workers, repositories
from tests.support.agent_workers import NODE_KEY, committing, needing_approval, reporting
from tests.support.events import await_written, events, journal_of, kinds, written
from tests.support.model_server import ModelServer, Say
from tests.support.waiting import wait_until
from tests.support.workers import Site


def test_from_a_question_to_a_landing(pm, node, client, project):
    repositories.clone(pm, project, node)
    node.write(".claude.json", '{"hasCompletedOnboarding": true}')
    client.set_config("notify_command", 'echo "$ORCA_EVENT_KIND" >> told')
    worker = agent_workers.Worker(pm, node, client, project, "claude-code", "fix")
    with ModelServer() as model:
        agent_workers.equip(node, model, "claude-code")
        asking = needing_approval("claude-code", f"python3 -c 'print(\"{NODE_KEY}\")'")
        work = [*committing("claude-code", "a.txt"), reporting("claude-code", "done")]
        model.script("Add a file", asking, *work, Say("Added."), work[-1], Say("It is fine."))
        worker.spawn("--prompt", "Add a file", "--verify-cmd", "sleep 2", "--trust-worktree")
        question = worker.reaches(activity="needs_input")
        client.answer("fix", "yes")
        wait_until(lambda: "verified" in kinds(written(node), "fix"))
        client.send("fix", "Look again")
        wait_until(lambda: kinds(written(node), "fix").count("verified") == 2)
    pm.ctl("land", "fix", "--keep", cwd=project)
    pm.ctl("land", "fix", cwd=project)

    first_round = ["started", "needs_you", "working", "checking", "verified"]
    await_written(node, "fix", *first_round, "working", "verified", "landed", "cleaned_up")
    found = events(pm)
    assert len(found) == 9
    assert found[1]["question_id"] == question.question_id
    assert (
        found[1]["message"].startswith("Allow Bash: python3") and "[hidden]" in found[1]["message"]
    )
    assert found[-1]["message"] == "merged into main"
    assert NODE_KEY not in journal_of(node).read_text()
    assert (node.home / "told").read_text().split() == ["needs_you", "verified", "verified"]


def test_questions_that_last_only_a_moment_are_all_recorded(local, project):
    """A stand-in for the agent fires the real hook, several times in one tick of the supervisor."""
    fire = 'echo "$1" | "$(ls ~/.local/state/orca/hosts/*/jobs/fix-*/bin/*hook*)"'
    ask = {"hook_event_name": "PermissionRequest", "session_id": "one", "tool_name": "Bash"}
    go_on = json.dumps({"hook_event_name": "UserPromptSubmit", "session_id": "one"})
    asks = [json.dumps(ask | {"tool_input": {"command": f"make {n}"}}) for n in range(4)]
    steps = [f"fire '{one}'; fire '{go_on}'" for one in asks]
    head = ['case "$*" in *--help*|*--version*) exit;; esac', f"fire() {{ {fire}; }}"]
    local.add_program("claude", "\n".join([*head, *steps, "exec sleep 600"]))
    Site(local, local, project).spawn("fix", "--prompt", "go", backend="claude-code", command=None)

    def questions():
        return [event["message"] for event in written(local) if event["kind"] == "needs_you"]

    wait_until(lambda: "Allow Bash: make 3" in questions())
    assert questions() == [f"Allow Bash: make {n}" for n in range(4)]


def test_a_report_stays_text_and_a_check_is_recorded_after_the_supervisor_has_gone(local, project):
    pm, site = local, Site(local, local, project)
    secret, hostile = "sk-only-this-worker-knows", "$(touch ~/ran) `touch ~/ran` '\"; touch ~/ran"
    pm.write(pm.config_dir / "own.settings.json", json.dumps({"env": {"OWN_KEY": secret}}))
    pm.ctl("config", "set", "-n", "local", "notify_command", "echo $ORCA_EVENT_SUMMARY >> told")
    blocker = f"{hostile} \x1b[2J{secret}\n{'x' * 900}"
    pm.write("blocked", json.dumps({"status": "blocked", "blocker": blocker}))
    steps = [
        "cp ~/blocked .orca-worker/STATUS.json",
        "until [ -e ~/go ]; do sleep 0.1; done",
        "rm .orca-worker/STATUS.json",
        "git commit -q --allow-empty -m Work",
    ]
    check = "until [ -e ~/judge ]; do sleep 0.1; done; false"
    site.spawn("fix", "--api-provider", "own", "--verify-cmd", check, command="; ".join(steps))
    await_written(pm, "fix", "started", "needs_you")
    pm.write("go", "")
    wait_until(lambda: kinds(written(pm), "fix")[-1] == "checking")
    pm.write("judge", "")

    told = pm.home / "told"
    wait_until(lambda: told.exists() and told.read_text().count("\n") == 2)
    blocked, failed = told.read_text().splitlines()
    assert blocked.startswith(f"fix on local: needs you: {hostile} [hidden] xxx")
    assert len(blocked) < 350 and not (pm.home / "ran").exists()
    assert failed.startswith("fix on local: failed: verify failed")
