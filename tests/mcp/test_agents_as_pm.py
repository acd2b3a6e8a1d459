"""The real Claude Code and Codex as project managers, with a scripted model behind them."""

import json
import shlex

import pytest

from tests.support import agent_workers, outside
from tests.support.daily_loop import BACKENDS, QUESTION, TASKS, DailyLoop
from tests.support.model_server import Call, ModelServer, Say
from tests.support.workers import Site

USUAL = {"dirty": True, "api_provider": agent_workers.PROVIDER}


@pytest.fixture
def model():
    with ModelServer() as server:
        yield server


def documented(program):
    """The line that the manual gives for adding the server."""
    page = (outside.CHECKOUT / "docs/mcp-and-python.md").read_text()
    return shlex.split(
        next(line for line in page.splitlines() if line.startswith(f"{program} mcp"))
    )


def orca(tool, **arguments):
    return Call(f"mcp__orca__orca_{tool}", arguments)


def test_claude_code_reads_patches_spawns_and_waits(pm, node, project, model):
    site = Site(pm, node, project)
    for machine in (pm, node):
        machine.policy_file.unlink()  # The built-in policy refuses a mere script.
    agent_workers.equip(pm, model, "claude-code")
    pm.set_env(ANTHROPIC_BASE_URL=model.url, ANTHROPIC_AUTH_TOKEN="sk-key-of-the-pm")
    train = node.write("model/train.py", "lr = 1\n")
    patch = "*** Begin Patch\n*** Update File: train.py\n@@\n-lr = 1\n+lr = 2\n*** End Patch\n"
    work = "git commit --allow-empty -m Done"
    script = model.script(
        "tune the model",
        orca("read", host="gpu1", path="model/train.py"),
        orca("patch", host="gpu1", workdir="model", patch=patch),
        orca("spawn", host="gpu1", session="fix", branch="fix", backend="custom", command=work),
        orca("wait", host="gpu1", sessions=["fix"]),
        Say("All done."),
    )

    pm.run(*documented("claude"), cwd=project)
    task = ["claude", "-p", "tune the model", "--allowedTools", "mcp__orca"]
    assert "All done." in pm.run_detached(*task, cwd=project).stdout

    results = [json.JSONDecoder().raw_decode(r)[0] for r in script.wait_until_played().tool_results]
    read, patched, spawned, waited = results
    assert (read["content"], patched["state"]) == ("lr = 1\n", "applied")
    assert train.read_text() == "lr = 2\n"
    assert node.git(spawned["worktree"], "log", "-1", "--format=%s") == "Done"
    assert "error" not in waited and "succeeded" in str(waited)
    assert site.ledger()["fix"]["pm_harness"] == "claude-code"


def replies_in(request):
    return [
        json.JSONDecoder().raw_decode(text[text.index("{") :])[0] for text in request.tool_results
    ]


def as_suggested(tool, **added):
    """The step that makes the call which the last reply, or its last job or worker, suggests."""

    def step(request):
        reply = replies_in(request)[-1]
        last = reply if "next" in reply else (reply.get("jobs") or reply.get("workers") or [{}])[-1]
        suggested = last.get("next", {})
        if suggested.get("tool") != f"orca_{tool}":
            return Say(f"No {tool} was suggested: {reply}")
        return orca(tool, **suggested["arguments"], **added)

    return step


def test_claude_code_leads_two_agents_from_a_dirty_branch_to_landed_work(pm, node, project, model):
    pm.configure(node.name, max_workers=2)
    lead = model.script(
        "lead the work",
        *(
            orca("spawn", session=name, prompt=task, backend=BACKENDS[name], **USUAL)
            for name, task in TASKS.items()
        ),
        as_suggested("wait"),
        as_suggested("answer", answer="Metric."),
        orca("wait", sessions=["dates"]),
        as_suggested("answer", answer="yes"),
        orca("wait", sessions=["dates", "units"]),
        orca("status"),
        as_suggested("diff"),
        orca("land", sessions=["units", "dates"]),
        as_suggested("land"),
        as_suggested("wait"),
        as_suggested("diff"),
        as_suggested("land"),
        Say("All landed."),
    )
    loop = DailyLoop(pm, node, project, model)
    agent_workers.equip(pm, model, "claude-code")
    pm.set_env(ANTHROPIC_BASE_URL=model.url, ANTHROPIC_AUTH_TOKEN="sk-key-of-the-pm")

    pm.run(*documented("claude"), cwd=project)
    task = ["claude", "-p", "lead the work", "--allowedTools", "mcp__orca"]
    assert pm.run_detached(*task, cwd=project).stdout.strip() == "All landed."

    replies = replies_in(lead.wait_until_played())
    assert replies[2]["jobs"][0]["question"] == QUESTION
    dialog = replies[4]["jobs"][0]["screen"]
    assert "1. Yes" in dialog and "STATUS.json" not in dialog
    errors = [reply["error"]["code"] for reply in replies if "error" in reply]
    assert errors == ["MERGE_CONFLICT"] * 2
    assert "orca-ctl" not in str(replies)
    loop.assert_landed()


def test_codex_takes_the_tools_too(local, project, model):
    agent_workers.equip(local, model, "codex")
    local.write(
        ".codex/config.toml",
        'model_provider = "scripted"\ncheck_for_update_on_startup = false\n'
        "[analytics]\nenabled = false\n"
        f'[model_providers.scripted]\nname = "scripted"\nbase_url = "{model.url}/v1"\n',
    )
    local.write("notes.txt", "seen through MCP")
    script = model.script("read the notes", orca("read", host="local", path="notes.txt"), Say("Ok"))

    local.run(*documented("codex"))
    waiting = "--config=mcp_servers.orca.required=true"
    local.run("codex", "exec", waiting, "read the notes", cwd=project)

    assert "seen through MCP" in script.wait_until_played().tool_results[0]
