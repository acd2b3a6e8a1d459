"""Whether a `--command` starts the backend that it was declared to be, and nothing else."""

import os
import re
import shlex
from collections.abc import Mapping

from msgspec import Struct

from node_agent.protocol.backends import SPECS, BackendSpec
from node_agent.protocol.dispatch import COMMAND_REFUSED
from node_agent.protocol.errors import OrcaError
from node_agent.system.process import harness

_SHELLS = ("sh", "bash", "zsh", "dash")
_ASSIGNMENT = re.compile(r"[A-Za-z_]\w*=", re.ASCII)
# An escaped character, a quoted string, or a character that joins or redirects commands.
_SYNTAX = re.compile(r"""\\.|'[^']*'|"(?:\\.|[^"\\])*"|[;&|<>()`\n]|(?<!\S)#|\$['\[]""", re.DOTALL)
# An escaped character, a quoted string or a plain character: what a word is made of.
WORD_PIECE = r"""\\.|'[^']*'|"(?:\\.|[^"\\])*"|[^\s\\'"]"""
_SUBSTITUTION = re.compile(r"\\.|`|\$[(\[]", re.DOTALL)
# Expansions that can assign or evaluate: anything in ${...} but a name.
_COMPUTED = re.compile(r"\$\{(?!\w+\})")


class UnwrappedCommand(Struct):
    """A command line with its wrappers taken off. Variables in `argv` are not expanded."""

    argv: list[str]
    # The names that `VAR=x` and `env` set.
    variables: list[str]
    # How many `sh -c` it is wrapped in.
    shells: int
    # The names that `env -u` unsets.
    unset: list[str] = []


def check(backend: str, command: str | None, specs: Mapping[str, BackendSpec] = SPECS) -> None:
    """Refuse a command that starts another backend than it says. `specs` are all of the node's."""
    if command is None:
        return
    if backend == harness.CUSTOM:
        started = _started_by_custom(command, specs)
        if started:
            raise COMMAND_REFUSED(
                f"the command starts {started}, so it is not `custom`",
                f"Use --worker-backend {started}, whose policy and leases apply to it.",
            )
        return
    argv = parse(command).argv
    is_added_program = backend not in SPECS and os.path.basename(argv[0]) in specs[backend].programs
    if not is_added_program and harness.of_process(argv[0], argv) != backend:
        raise COMMAND_REFUSED(
            f"the command starts {argv[0]!r}, and {backend} is {specs[backend].programs[0]!r}",
            "Start that program, or use --worker-backend custom.",
        )


def parse(line: str) -> UnwrappedCommand:
    """Look through `VAR=x`, `env`, `exec` and `sh -c`. Anything but one command is refused."""
    command = UnwrappedCommand([], [], 0)
    while True:
        _require_one_command(line)
        inner = unwrap(_split(line), command)
        if inner is None:
            return command
        line = inner


def _started_by_custom(line: str, specs: Mapping[str, BackendSpec]) -> str | None:
    """The backend that one of the line's commands starts. A script can hide one; see the docs."""
    for part in _commands(line):
        command = UnwrappedCommand([], [], 0)
        try:
            inner = unwrap(_split(part), command)
        except OrcaError:
            continue
        if inner is not None:
            started = _started_by_custom(inner, specs)
        else:
            program = os.path.basename(command.argv[0])
            named = (name for name, spec in specs.items() if program in spec.programs)
            started = harness.of_process(command.argv[0], command.argv) or next(named, None)
        if started in specs and started not in harness.NEWER:
            return started
    return None


def _commands(line: str) -> list[str]:
    """The simple commands of a shell line, as far as the first here-document."""
    parts: list[str] = []
    start = 0
    for mark in _SYNTAX.finditer(line):
        if line.startswith("<<", mark.start()):
            return [*parts, line[start : mark.start()]]
        if mark[0] in ";&|()`\n":
            parts.append(line[start : mark.start()])
            start = mark.end()
    return [*parts, line[start:]]


def _require_one_command(line: str) -> None:
    for mark in _SYNTAX.finditer(line.strip()):
        found = mark[0]
        if found[0] == '"':
            inside = (match[0] for match in _SUBSTITUTION.finditer(found))
            found = next((sign for sign in inside if sign[0] != "\\"), "")
        if found and found[0] not in "\\'":
            raise _not_plain(found)
    if _COMPUTED.search(re.sub(r"""\\.|'[^']*'|("(?:\\.|[^"\\])*")""", r"\1", line)):
        raise _not_plain("${")


def _not_plain(sign: str) -> OrcaError:
    return COMMAND_REFUSED(
        f"the command holds {sign!r}; chaining, pipes, redirection and substitution are refused",
        "Quote it if it is text, move it to `setup_command`, or use --worker-backend custom.",
    )


def _split(line: str) -> list[str]:
    line = line.replace("\\\n", "")
    try:
        shlex.split(line)
    except ValueError as error:
        raise COMMAND_REFUSED(f"the command cannot be read: {error}", "Check its quotes.") from None
    return [unquote(word) for word in re.findall(f"(?:{WORD_PIECE})+", line, re.DOTALL)]


def unquote(word: str) -> str:
    """A word's value, with nothing expanded. `shlex` would keep the backslash of "\\$"."""

    def value(piece: re.Match[str]) -> str:
        text = piece[0]
        if text[0] == '"':
            return re.sub(r'\\([$`"\\])', r"\1", text[1:-1])
        return text[1:-1] if text[0] == "'" else text[-1]

    return re.sub(WORD_PIECE, value, word, flags=re.DOTALL)


def unwrap(words: list[str], command: UnwrappedCommand) -> str | None:
    """Fill in `command`, and return the line inside an `sh -c` if that is what remains."""
    while words:
        word, *rest = words
        if _ASSIGNMENT.match(word):
            command.variables.append(word.partition("=")[0])
        elif os.path.basename(word) == "env":
            rest = _after_env_options(rest, command)
        elif os.path.basename(word) in _SHELLS and (line := _shell_line(rest)) is not None:
            command.shells += 1
            return line
        elif word != "exec":
            command.argv = words
            return None
        words = rest
    raise COMMAND_REFUSED("the command starts no program", "Correct --command.")


def _after_env_options(words: list[str], command: UnwrappedCommand) -> list[str]:
    while words[:1] in (["-u"], ["--unset"]):
        command.unset += words[1:2]
        words = words[2:]
    return words[1:] if words[:1] == ["--"] else words


def _shell_line(words: list[str]) -> str | None:
    *options, line = words or [""]
    plain = all(re.fullmatch(r"-[celux]+|--login", option) for option in options)
    return line if plain and any("c" in option for option in options) else None
