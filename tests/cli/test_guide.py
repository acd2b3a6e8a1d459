"""Runs docs/guide.md from top to bottom. To extend the guide, edit only that page.

These parts of the page are run, and each block has a shell of its own in the PM's repository:

    ```sh          Commands, which must succeed. A one-line command that ends in `# exits N`
                   must exit with N instead.
    ```text        Lines that the block before it must print, in this order. `...` matches any text.
    <!-- sh        Commands that the reader does not see: set-up, and checks of the result.
    <!-- model: WORDS
                   What the model does for the worker whose task holds WORDS, one step a line:
                   `write: PATH TEXT`, `run: COMMAND`, `report: STATUS`, or `say: TEXT`, which
                   ends the turn. It may stand anywhere on the page.

tests/support/manual.py describes the node. Where bubblewrap does not work, `--trust-worktree` takes
the place of `--sandbox`, as the page advises.
"""

import re

from node_agent.workers.sandbox import levels
from tests.support import agent_workers, manual, outside
from tests.support.model_server import ModelServer, Say, Shell

GUIDE = (outside.CHECKOUT / "docs/guide.md").read_text()
BLOCK = re.compile(r"^(?:```|<!-- (?=sh$))(\w+)\n(.*?)^(?:```|-->)$", re.DOTALL | re.MULTILINE)
MODEL_SCRIPT = re.compile(r"^<!-- model: (.*?)\n(.*?)^-->$", re.DOTALL | re.MULTILINE)
MODEL_STEPS = {
    "write": lambda words: agent_workers.write_file("claude-code", *words.split(" ", 1)),
    "run": Shell,
    "report": lambda status: agent_workers.reporting("claude-code", status),
    "say": Say,
}


def model_steps(lines):
    steps = (line.split(": ", 1) for line in lines.splitlines())
    return [MODEL_STEPS[verb](words) for verb, words in steps]


def with_exit_checks(commands):
    check = r'code=0; \1 || code=$?; test "$code" = \2'
    return re.sub(r"^(.*?) +# exits (\d+)$", check, commands, flags=re.MULTILINE)


def is_printed(expected, output):
    printed = iter(output.splitlines())
    patterns = (".*".join(map(re.escape, line.split("..."))) for line in expected.splitlines())
    return all(any(re.fullmatch(pattern, line) for line in printed) for pattern in patterns)


def test_the_guide(sandbox, pm, project):
    can_confine = levels.find().level == "bubblewrap"
    blocks = BLOCK.findall(GUIDE if can_confine else GUIDE.replace("--sandbox", "--trust-worktree"))
    assert blocks
    with ModelServer() as model:
        manual.log_in_to_claude_code(manual.add_new_node(sandbox), model)
        scripts = [
            model.script(words, *model_steps(lines)) for words, lines in MODEL_SCRIPT.findall(GUIDE)
        ]
        output = ""
        for language, text in blocks:
            if language == "sh":
                output = manual.type_in(pm, project, with_exit_checks(text))
            elif language == "text":
                assert is_printed(text, output), f"expected:\n{text}\nprinted:\n{output}"
        for script in scripts:
            script.wait_until_played()
