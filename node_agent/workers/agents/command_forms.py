"""The forms of `--command` that the older dispatch scripts generate, reduced to a plain command.

They give the task as `< /FILE` or `"$(cat /FILE)"`, and start Claude Code through a provider
wrapper. We never run the wrapper: its options are read here, and the node does its job.
"""

import os
import re
import shlex
from collections.abc import Iterator

from msgspec import Struct

from node_agent.protocol.dispatch import COMMAND_REFUSED
from node_agent.protocol.errors import USAGE
from node_agent.protocol.spawn_options import SpawnOptions
from node_agent.system import tasks
from node_agent.system.process import harness
from node_agent.workers.agents import identity

_WRAPPER = "claude-provider-env.sh"
_WRAPPER_VALUES = ("--settings", "--model", "--setting-sources")
_WRAPPER_FLAGS = ("--no-mcp", "--print-env-summary")

# A word in which the shell expands nothing.
_LITERAL = r"""(?:\\.|'[^']*'|"[^"\\$`]*"|[^\s\\'"$`;&|<>()*?\[{])+"""
_TASK = rf"""<[ \t]*(?P<stdin>{_LITERAL})|"\$\(cat[ \t]+(?P<argument>{_LITERAL})\)\""""
_WORD = re.compile(rf"(?:{_TASK})(?=\s|\Z)|(?:{identity.WORD_PIECE})+", re.DOTALL)


class Forms(Struct):
    """A command line, and what was taken out of it."""

    plain: str
    # The same line with the task given as it was, but read from the worker's own copy.
    with_task: str
    task_file: str | None = None
    # The wrapper's --settings.
    provider_file: str | None = None


def of(spec: SpawnOptions) -> Forms:
    """Take the forms out of a spawn's command. `identity.check` judges whatever is left."""
    line = spec.command or ""
    return Forms(line, line) if spec.backend == harness.CUSTOM else _read(line)


def plain(spec: SpawnOptions) -> str | None:
    return spec.command and of(spec).plain


def task(spec: SpawnOptions, prompt: str) -> str:
    """Return the worker's task: `prompt`, or else the node's file that the command reads."""
    path = of(spec).task_file
    if path is None or spec.resume:  # A resumed worker has its own copy.
        return prompt
    if prompt:
        raise USAGE(
            f"--command reads the task from {path}, and a prompt was given too",
            "Leave one of them out.",
        )
    return tasks.given(None, path)


def _read(line: str) -> Forms:
    joined = line.replace("\\\n", "")
    words = list(_WORD.finditer(joined))
    if not words:
        return Forms(line, line)
    command = identity.UnwrappedCommand([], [], 0)
    inner = identity.unwrap([identity.unquote(word[0]) for word in words], command)
    if inner is None:
        forms = _read_program(joined, words[-len(command.argv) :], command.argv)
    else:
        forms = _read(inner)
        shell = joined[: words[-1].start()]
        forms.plain = shell + shlex.quote(forms.plain)
        forms.with_task = shell + shlex.quote(forms.with_task)
    return forms if forms.task_file or forms.provider_file else Forms(line, line)


def _read_program(line: str, words: list[re.Match[str]], argv: list[str]) -> Forms:
    """Take the forms out of the program's own `words` in `line`, whose values are `argv`."""
    forms = Forms(line, line)
    # From right to left, so that each edit leaves the positions of the next as they were.
    for word in reversed(words):
        path = identity.unquote(word["stdin"] or word["argument"] or "")
        if path.startswith("/"):
            own_copy = '<"$ORCA_TASK_FILE"' if word["stdin"] else '"$(cat "$ORCA_TASK_FILE")"'
            before, after = line[: word.start()], line[word.end() :]
            forms = Forms(before + after, before + own_copy + after, path)
            break
    names = [os.path.basename(value) for value in argv[:2]]
    if names[0] == _WRAPPER or names == ["bash", _WRAPPER]:
        if "--" not in argv[:-1]:
            raise COMMAND_REFUSED(f"{_WRAPPER} is given no command", "End it with: -- claude")
        dashes = argv.index("--")
        options = _wrapper_options(iter(argv[names.index(_WRAPPER) + 1 : dashes]))
        program = words[dashes + 1]
        added = shlex.join(_claude_options(options, argv[dashes + 2 :]))
        head = f"{line[: words[0].start()]}{program[0]} {added}"
        forms.plain = head + forms.plain[program.end() :]
        forms.with_task = head + forms.with_task[program.end() :]
        forms.provider_file = options["--settings"]
        if harness.of_program(argv[dashes + 1]) != "claude-code":
            raise COMMAND_REFUSED(f"{_WRAPPER} starts only claude", "Use --api-provider instead.")
    return forms


def _wrapper_options(words: Iterator[str]) -> dict[str, str]:
    options = {"--setting-sources": "project,local"}
    for option in words:
        if option not in (*_WRAPPER_VALUES, *_WRAPPER_FLAGS):
            raise COMMAND_REFUSED(
                f"{_WRAPPER} is given {option.partition('=')[0][:40]}, which is not supported",
                "Put the provider's endpoint and key in NAME.settings.json on the node, and use "
                "--api-provider NAME with no wrapper.",
            )
        options[option] = next(words, "") if option in _WRAPPER_VALUES else ""
    if not options.get("--settings"):
        raise COMMAND_REFUSED(f"{_WRAPPER} is given no --settings", "Name the provider's file.")
    return options


def _claude_options(wrapper: dict[str, str], given: list[str]) -> list[str]:
    """Return the options that do what the wrapper's would, less those already given."""
    named = {word.partition("=")[0] for word in given}
    passed = (option for option in ("--model", "--setting-sources") if wrapper.get(option))
    added = [f"{option}={wrapper[option]}" for option in passed if option not in named]
    if "--no-mcp" in wrapper and "--strict-mcp-config" not in named:
        added.append("--strict-mcp-config")
    return added
