"""Writes docs/errors.md from the codes in the source: `python -m scripts.write_errors_doc`."""

import pkgutil
from importlib import import_module
from pathlib import Path

import controller
import node_agent
from node_agent.protocol.errors import Code, Exit
from node_agent.system.failures import PREFIXES

PAGE = Path(__file__).resolve().parents[1] / "docs/errors.md"

MEANINGS = {
    Exit.OK: "Done",
    Exit.REFUSED: "Refused or failed, and nothing changed",
    Exit.NEEDS_ATTENTION: "`wait`: the work failed, was stopped or needs you",
    Exit.PRECONDITION: "Something must be fixed first",
    Exit.FULL: "The node is full: try again later",
    Exit.USAGE: "Bad usage, bad config or refused authority",
    Exit.UNREACHABLE: "The node is unreachable, and nothing was started",
    Exit.UNCERTAIN: "The outcome is partial or not known; the hint says what settles it",
    Exit.PM_FULL: "Your own `max_workers` is reached",
    Exit.TIMEOUT: "Timed out",
}

_INTRODUCTION = """\
# Exit and error codes

<!-- Generated from the source by `python -m scripts.write_errors_doc`. -->

Every failure has a stable code, a message that says what happened, and usually a hint at the fix.

| Where | Shape |
|---|---|
| stderr | `PREFIX: message [CODE]`, then `hint: ...` |
| `--json`, and MCP tool errors | `{"error": {"code", "message", "hint"}}`, with details for some |
| Python | `OrcaError`, with `code`, `exit_code`, `message`, `hint` and `details` |

## Exit codes

`run` exits with its command's code. Ctrl-C gives 130 and a closed pipe 141, with no message.
A refusal by the memory gate has the prefix `PARKED_FOR_MEMORY`.

| Exit | Meaning | Prefix |
|---|---|---|"""


def codes() -> list[Code]:
    found = set()
    for package in (node_agent, controller):
        for module in pkgutil.walk_packages(package.__path__, f"{package.__name__}."):
            if not module.name.endswith("__main__"):
                values = vars(import_module(module.name)).values()
                found.update(value for value in values if isinstance(value, Code))
    return sorted(found, key=lambda code: (code.exit_code, code.name))


def page() -> str:
    lines = [_INTRODUCTION]
    for number, meaning in MEANINGS.items():
        prefix = f"`{PREFIXES.get(number, 'error')}`" if number else ""
        lines.append(f"| {number} | {meaning} | {prefix} |")
    lines += ["", "## Error codes", "", "| Code | Exit | Meaning |", "|---|---|---|"]
    lines += [f"| `{code.name}` | {code.exit_code} | {code.meaning} |" for code in codes()]
    return "\n".join([*lines, ""])


if __name__ == "__main__":
    PAGE.write_text(page())
