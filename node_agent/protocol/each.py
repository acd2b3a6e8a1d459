"""The values of `--each`: reading them, and putting them in the place of `{K}` as text."""

import os
import re
from collections.abc import Collection, Iterable, Mapping, Sequence

from node_agent.protocol.errors import TOO_LARGE, USAGE

MAX_KEYS = 100
MAX_VALUE_KIB = 100
MAX_TOTAL_KIB = 4096

# A bash line refers to these variables, so that a variable of its own cannot hide a value.
VARIABLE_PREFIX = "ORCA_EACH_"

_KEY = r"[A-Za-z][A-Za-z0-9_]{0,63}"
# `${K}` is the shell's own syntax.
PLACEHOLDER = re.compile(rf"(?<!\$)\{{({_KEY})\}}")
_EXAMPLE = "Write it like: --each lr=1e-3,3e-3"
_SHELLS = ("bash", "sh", "dash")
# Natural names for a key, but a job in which they are replaced cannot find its programs or files.
_ESSENTIAL_VARIABLES = ("PATH", "HOME")


def parse(words: Iterable[str]) -> dict[str, list[str]]:
    r"""Turn the words `K=V1,V2` into lists. `\,` is a comma, and nothing else is special."""
    each: dict[str, list[str]] = {}
    for word in words:
        key, _, text = word.partition("=")
        if not text:
            raise USAGE(f"--each {key[:40]} has no values", _EXAMPLE)
        if key in each:
            raise USAGE(f"--each {key[:40]} is given twice", "Put all its values in one list.")
        each[key] = [value.replace("\\,", ",") for value in re.split(r"(?<!\\),", text)]
        if not each[key][-1]:
            raise USAGE(
                f"--each {key[:40]} ends in a comma",
                "Put no space after a comma. If you want an empty value, list it first.",
            )
    return each


def as_text(each: Mapping[str, object]) -> dict[str, list[str]]:
    """Return a Python caller's values as lists of text. A lone value is a list of one."""
    return {
        key: [str(value) for value in values]
        if isinstance(values, Iterable) and not isinstance(values, str)
        else [str(values)]
        for key, values in each.items()
    }


def check(each: Mapping[str, Sequence[str]]) -> None:
    """Refuse keys and values that could not be put in a job's environment."""
    if len(each) > MAX_KEYS:
        raise TOO_LARGE(f"--each has more than {MAX_KEYS} keys")
    total_bytes = 0
    for key, values in each.items():
        if not re.fullmatch(_KEY, key) or key.startswith("ORCA_"):
            raise USAGE(
                f"{key[:80]!r} cannot be a key of --each, since a key also names a variable",
                "Use at most 64 letters, digits and _, starting with a letter and not with ORCA_.",
            )
        if key in _ESSENTIAL_VARIABLES:
            raise USAGE(
                f"{key} cannot be a key of --each, since it would replace the job's ${key}",
                f"Use another name, such as {key.lower()}.",
            )
        if not values:
            raise USAGE(f"--each {key} has no values", _EXAMPLE)
        if any("\0" in value for value in values):
            raise USAGE(f"a value of --each {key} holds a NUL character")
        sizes = [len(os.fsencode(value)) for value in values]
        total_bytes += sum(sizes)
        if max(sizes) > MAX_VALUE_KIB << 10 or total_bytes > MAX_TOTAL_KIB << 10:
            raise TOO_LARGE(
                f"--each takes {MAX_VALUE_KIB} KiB in a value, and {MAX_TOTAL_KIB:,} KiB in all",
                "Put the values in files, and list the files' names.",
            )


def fill_text(text: str, values: Mapping[str, str]) -> str:
    """Replace each `{K}` in text that no shell will read: a task, a path or an argument.

    Braces that name no key stay, and so do any braces inside a value.
    """
    return PLACEHOLDER.sub(lambda found: values.get(found[1], found[0]), text)


def fill_command(command: str | list[str], values: Mapping[str, str]) -> str | list[str]:
    """Replace each `{K}` in a bash line or an argv. Run the result with `variables(values)` set."""
    from node_agent.protocol import shell_placeholders

    if isinstance(command, str):
        return shell_placeholders.fill(command, values)
    script_index = _script_index(command)
    return [
        shell_placeholders.fill(word, values) if index == script_index else fill_text(word, values)
        for index, word in enumerate(command)
    ]


def check_command(command: str | list[str], each: Mapping[str, Sequence[str]]) -> None:
    """Refuse a command that has `{K}` in a place where one of the values could not stay text."""
    from node_agent.protocol.shell_placeholders import is_integer

    # The only thing about a value that matters is whether it is an integer.
    fill_command(command, {key: min(values, key=is_integer) for key, values in each.items()})


def misspelt_keys(command: str | list[str], keys: Collection[str]) -> dict[str, str]:
    """Map each `{word}` that names no key to the key that it resembles and the command lacks."""
    typed = set(PLACEHOLDER.findall(command if isinstance(command, str) else " ".join(command)))
    unused = {key.lower(): key for key in keys if key not in typed}
    if not unused:
        return {}
    from difflib import get_close_matches

    return {
        word: unused[match]
        for word in sorted(typed.difference(keys))
        for match in get_close_matches(word.lower(), unused, n=1)
    }


def variables(values: Mapping[str, str]) -> dict[str, str]:
    """Return the environment variables that hold a point's values."""
    return {
        prefix + key: value for prefix in ("", VARIABLE_PREFIX) for key, value in values.items()
    }


def _script_index(argv: list[str]) -> int | None:
    """Return where the shell's script is in an argv like `bash -c SCRIPT`."""
    for index, word in enumerate(argv):
        if os.path.basename(word) not in _SHELLS:
            continue
        takes_script = False
        for position in range(index + 1, len(argv)):
            if argv[position].startswith(("-", "+")):
                takes_script |= bool(re.fullmatch(r"-[a-zA-Z]*c[a-zA-Z]*", argv[position]))
            elif not re.fullmatch(r"[-+][a-zA-Z]*[oO]", argv[position - 1]):  # As in `-o pipefail`.
                return position if takes_script else None
    return None
