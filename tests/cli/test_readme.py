"""The README's commands, typed at a terminal under the built-in policy, and the manual's links."""

import re

import pytest

from tests.support import agent_workers, outside, repositories
from tests.support.manual import add_new_node, log_in_to_claude_code, type_in
from tests.support.model_server import ModelServer, Say, Shell

README = (outside.CHECKOUT / "README.md").read_text()
INSTALL, WORKER, SET_UP, QUEUE, JOB, MCP = re.findall(r"```sh\n(.*?)```", README, re.DOTALL)
PAGES = [outside.CHECKOUT / "README.md", *sorted(outside.CHECKOUT.glob("docs/*.md"))]


@pytest.fixture
def node(sandbox):
    return add_new_node(sandbox)


def test_the_worker_example(pm, node, project):
    with ModelServer() as model:
        log_in_to_claude_code(node, model)
        model.script(
            "Fix the parser",
            agent_workers.write_file("claude-code", "parser.py", "fixed"),
            Shell("git add parser.py && git commit -m 'Fix the parser'"),
            agent_workers.reporting("claude-code", "done"),
            Say("Fixed."),
        )
        printed = type_in(pm, project, f"exec 2>&1\n{WORKER}")

    assert "next: orca-ctl spawn fix TASK -n gpu1 --worker-backend claude-code" in printed
    assert "+fixed" in printed
    assert pm.git(project, "show", "main:parser.py") == "fixed"
    assert not list(node.home.glob("orca/*.worktrees/*fix*"))


def test_the_queue_example(pm, node, project):
    train = "import sys\nprint('val_loss', 1 - float(sys.argv[2]))\n"
    repositories.commit(pm, project, {"train.py": train, "report.py": ""})

    assert re.search(r"3e-3 +0\.997\s.*1e-3 +0\.999", type_in(pm, project, QUEUE), re.DOTALL)


def test_the_job_example(pm, node, project):
    repositories.commit(pm, project, {"train.py": "import time\nlr = 1e-3\ntime.sleep(600)\n"})

    assert "lr = 1e-3" in type_in(pm, project, JOB)

    assert "lr = 3e-4" in (node.home / "model/train.py").read_text()
    assert pm.ctl_json("status", "train")["jobs"][0]["state"] == "stopped"


def test_the_other_commands_are_those_that_other_tests_run():
    assert re.findall(r"^pipx install (\S+)", INSTALL, re.MULTILINE) == ["git+URL", "."]
    assert re.findall(r"^\S+", SET_UP, re.MULTILINE) == ["scripts/quickstart.sh", "scripts/test.sh"]
    assert MCP in (outside.CHECKOUT / "docs/mcp-and-python.md").read_text()


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_every_link_leads_somewhere(page):
    prose = re.sub(r"```.*?```|`.*?`", "", page.read_text(), flags=re.DOTALL)
    for path, anchor in re.findall(r"\]\(([^)#]*)#?([^)]*)\)", prose):
        target = page.parent / path if path else page
        assert target.exists(), path
        headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
        anchors = [re.sub(r"[^\w -]", "", text).lower().replace(" ", "-") for text in headings]
        assert anchor in ["", *anchors], f"{path}#{anchor}"
