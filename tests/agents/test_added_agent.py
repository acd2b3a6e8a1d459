"""The manual's example of an agent that is added as JSON, with the real Qwen Code."""

import json
import re
import shlex

import pytest

from tests.agents.test_answers import next_question
from tests.support import agent_programs, manual, outside, repositories
from tests.support.agent_workers import NODE_KEY, Worker
from tests.support.model_server import Say, Shell
from tests.support.waiting import wait_until

REPORT = """echo '{"status": "done"}' > .orca-worker/STATUS.json"""
OFFLINE = {"general": {"enableAutoUpdate": False}, "privacy": {"usageStatisticsEnabled": False}}


def example():
    """Return the config and the command, as they are on the page."""
    section = (outside.CHECKOUT / "docs/agents.md").read_text().partition("## Adding an agent")[2]
    return re.findall(r"(?s)```\w+\n(.*?)\n```", section)


@pytest.mark.usefixtures("bubblewrap")
@pytest.mark.parametrize("flags", ["", "--sandbox"])
def test_the_example_commits_a_task(pm, node, client, project, model, flags):
    config, command = example()
    repositories.clone(pm, project, node)
    for machine in (pm, node):
        machine.policy_file.unlink()
    node.write(node.config_dir / "orchestration-personal.json", config)
    node.add_program("node", agent_programs.node_directory() / "node")
    node.add_program("qwen", agent_programs.qwen())
    node.set_env(**model.offline_environment, QWEN_CODE_DISABLE_PRECONNECT=1)
    node.write(".qwen/settings.json", json.dumps(OFFLINE))
    env = {"ANTHROPIC_API_KEY": NODE_KEY, "ANTHROPIC_BASE_URL": model.url, "ANTHROPIC_MODEL": "m"}
    node.write(node.config_dir / "team.settings.json", json.dumps({"env": env}))
    outside_the_tree = node.home / "escaped"
    work = f"touch {shlex.quote(str(outside_the_tree))}; git commit --allow-empty -m Work; {REPORT}"
    script = model.script("TASK.md", Shell(work), Say("Done."))
    worker = Worker(pm, node, client, project, "qwen", "fix")

    manual.type_in(pm, project, f"{command} {flags}")

    if not flags:
        next_question(worker, None)
        assert worker.ctl("answer", "yes", "--json").json["confirmed"]
    assert script.wait_until_played().key == NODE_KEY
    worker.ctl("wait")
    assert worker.status().commits_ahead == 1
    assert outside_the_tree.exists() == (not flags)
    worker.ctl("send", "One more thing.")
    wait_until(lambda: "One more thing." in script.requests[-1].text, timeout=60)
    assert model.refused == []
