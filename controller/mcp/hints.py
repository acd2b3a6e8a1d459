"""Rewrites a hint that was written for the command line in terms of tools and their arguments."""

import re
from collections.abc import Mapping
from typing import Any

from controller.mcp.tool import Tool

# A command is in backquotes, or else runs to the end of its clause.
_COMMAND = re.compile(
    r"`orca-ctl (?P<quoted>[a-z][^`]*)`|orca-ctl (?P<bare>[a-z].*?)(?=[,;.]?$|[,;.]\s| &&)", re.M
)
_FLAG = re.compile(r"(?<![\w-])(?:--[a-z][a-z-]+|-n\b)")
_OTHER_PROGRAM = re.compile(r"\b(git|ssh|gh|tmux) [a-z-]")
# The flags whose argument has another name.
_ARGUMENTS = {
    "-n": "host",
    "--worker-backend": "backend",
    "--verify-cmd": "verify_cmds",
    "--question": "question_id",
    "--timeout": "timeout_seconds",
    "--log": "log_path",
    "--from": "start_from",
}


def rewrite_in(reply: dict[str, Any], tools: Mapping[str, Tool]) -> None:
    """Rewrite the hint of a failed reply, and those of the sessions that failed in it."""
    problems = [worker.get("problem") for worker in reply.get("workers", [])]
    for error in (reply["error"], *reply.get("failures", []), *problems):
        if isinstance(error, dict) and error.get("hint"):
            error["hint"] = for_tools(error["hint"], tools)


def for_tools(hint: str, tools: Mapping[str, Tool]) -> str:
    """Return `hint` with tools for commands. A command that has no tool stays, for the user."""
    arguments = {name for tool in tools.values() for name in tool.argument_names}

    def argument(flag: re.Match[str]) -> str:
        name = _ARGUMENTS.get(flag[0]) or flag[0][2:].replace("-", "_")
        return name if name in arguments else flag[0]

    def prose(text: str) -> str:
        if _OTHER_PROGRAM.search(text):  # The flags may be that program's.
            return text
        return _FLAG.sub(argument, text.replace("--queue SECONDS", "--enqueue"))

    parts, position = [], 0
    for command in _COMMAND.finditer(hint):
        verb, _, rest = (command["quoted"] or command["bare"]).partition(" ")
        call = f"orca_{verb} ({_FLAG.sub(argument, rest)})" if rest else f"orca_{verb}"
        parts.append(prose(hint[position : command.start()]))
        parts.append(call if f"orca_{verb}" in tools else command[0])
        position = command.end()
    return "".join([*parts, prose(hint[position:])])
