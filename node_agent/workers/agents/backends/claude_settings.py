"""The user's own `--settings` for Claude Code, and the variables that complete a provider's.

Claude Code reads only the last `--settings`, which is ours. So the user's is merged into it.
"""

import json
import os
from collections.abc import Sequence
from typing import Any

from node_agent.protocol.backends import SPECS
from node_agent.protocol.errors import BAD_CONFIG, USAGE
from node_agent.system.config import user_json
from node_agent.workers.agents import secrets
from node_agent.workers.agents.secrets import Provider

_SPEC = SPECS["claude-code"]
CREDENTIALS = tuple(name for name in _SPEC.key_variables if not name.endswith("*"))
_FAMILIES = ("haiku", "sonnet", "opus", "fable")
# Claude Code resolves these names itself, through the variables of the families.
_ALIASES = (*_FAMILIES, "opusplan", "default", "best")


def value_of(given: Sequence[str], option: str) -> str | None:
    """Return the last value that the user's command gives `option`."""
    value = None
    for word, following in zip(given, [*given[1:], ""], strict=False):
        name, equals, attached = word.partition("=")
        if name == option:
            value = attached if equals else following
    return value


def read(given: Sequence[str]) -> dict[str, Any]:
    """Return the settings in the user's command, which names a file or holds the JSON itself."""
    value = value_of(given, "--settings")
    if value is None:
        return {}
    if value.lstrip().startswith("{"):
        return _inline(value)
    document = user_json.read_document(_path(value))
    if document is None:
        raise _missing(value)
    return document


def provider_in(given: Sequence[str], wrapper_file: str | None) -> Provider | None:
    """Return the provider in the wrapper's file, or else in a `--settings` file with a key."""
    value = wrapper_file
    if value is None and _SPEC.has_key_in(variables(read(given))):
        value = value_of(given, "--settings")
    if value is None:
        return None
    provider = secrets.read_provider(_path(value))
    if provider is None:
        raise _missing(value)
    return provider


def completed(env: dict[str, str], model: str | None) -> dict[str, str]:
    """Add defaults to a provider's variables, so that another vendor is not asked for Claude.

    Claude Code sends side requests and subagents' work to a family of models that it picks itself.
    """
    if not env.get("ANTHROPIC_BASE_URL"):
        return env
    defaults = {"CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1"}
    for choice in (model, env.get("ANTHROPIC_MODEL")):
        if choice and (alias := choice.partition("[")[0].lower()) in _ALIASES:
            choice = env.get(_family_variable(alias))
        if choice:
            defaults |= dict.fromkeys(map(_family_variable, _FAMILIES), choice)
            break
    return defaults | env


def _family_variable(family: str) -> str:
    return f"ANTHROPIC_DEFAULT_{family.upper()}_MODEL"


def _inline(text: str) -> dict[str, Any]:
    try:
        document: dict[str, Any] = json.loads(text)
    except (ValueError, RecursionError) as error:
        raise USAGE(f"the --settings in --command is not JSON: {error}", "Correct it.") from error
    for name in filter(secrets.chooses_provider, variables(document)):
        raise USAGE(
            f"--command may not set {name}: keys and endpoints come from the node",
            "Put it in a provider's settings file there, and choose that with --api-provider.",
        )
    return document


def variables(document: dict[str, Any]) -> dict[str, Any]:
    env = document.get("env")
    return env if isinstance(env, dict) else {}


def _path(value: str) -> str:
    for home in ("$HOME/", "${HOME}/"):
        if value.startswith(home):
            value = f"~/{value.removeprefix(home)}"
    path = os.path.expanduser(value)
    if not os.path.isabs(path):
        raise USAGE(
            f"--command holds --settings {value[:200]!r}, which is not an absolute path",
            "It is read before the worktree exists. Give its whole path on the node, or ~/PATH.",
        )
    return path


def _missing(value: str) -> Exception:
    return BAD_CONFIG(f"{_path(value)} does not exist on the node", "Correct --command.")
