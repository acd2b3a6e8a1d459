"""A worker's keys: read from the node's provider file, and kept only while its job lives."""

import os
import re
from collections.abc import Iterable, Mapping

from msgspec import Struct

from node_agent.jobs.registry import Job
from node_agent.protocol.agents import PROVIDER_MISSING
from node_agent.protocol.errors import BAD_CONFIG, USAGE
from node_agent.protocol.frames import NodeSettings
from node_agent.system.store import durable
from node_agent.system.store.text import printable

_SUFFIX = ".settings.json"
PROVIDER_PREFIXES = (
    "ANTHROPIC_",
    "OPENAI_",
    "CLAUDE_CODE_OAUTH_",
    "CLAUDE_CODE_USE_",
    "CODEX_API_KEY",
    "ORCA_PROVIDER_",
)
_SECRET_NAME = r"(KEY|TOKEN|SECRET|PASSWORD|_CUSTOM_HEADERS)$"
_SECRET_NAME_IN_FILE = r"(?i)SECRET|PASSW|CREDENTIAL|(KEY|TOKEN|PASS|PWD)$"
# NAME=value or "name": "value", as dotenv, INI, TOML, YAML and JSON files have them.
_ASSIGNMENT = r"""\b(\w{1,100})["']?[ \t]*[=:][ \t]*(?:"([^"\n]*)"|'([^'\n]*)'|([^\s"']+))"""
_URL_PASSWORD = r"://[^\s/:@]*:([^\s/@]+)@"
_PRIVATE_KEY = r"(?s)-----BEGIN [A-Z ]{0,20}PRIVATE KEY[A-Z ]{0,20}-----(.*?)(?:-----END|\Z)"
_VARIABLE_VALUE = r"(?m)^(?:export )?[A-Z][A-Z0-9_]*=(.*)"
_SHORTEST_SECRET = 8


class Provider(Struct):
    path: str
    env: dict[str, str]


class Secrets(durable.Record):
    provider: Provider | None = None
    remote_env: dict[str, str] = {}
    # Every key in the environment that the agent was started with, and in its copied files.
    hidden: list[str] = []


class _ProviderFile(Struct):
    env: dict[str, str | int | float | bool]


def chooses_provider(variable: str) -> bool:
    """Return whether the variable can change whose key is used, or where requests go."""
    return variable.startswith(PROVIDER_PREFIXES)


def provider_path(name: str, settings: NodeSettings) -> str:
    from node_agent.system import config

    if not re.fullmatch(r"[^./\0][^/\0]{0,99}", name):
        raise USAGE(f"{name!r} is not a provider's name", f"For glm{_SUFFIX}, the name is glm.")
    return f"{config.node_config_dir(settings)}/{name}{_SUFFIX}"


def load_provider(name: str, settings: NodeSettings) -> Provider:
    path = provider_path(name, settings)
    provider = read_provider(path)
    if provider is None:
        names = durable.list_directory(os.path.dirname(path))
        others = sorted(n.removesuffix(_SUFFIX) for n in names if n.endswith(_SUFFIX))
        raise PROVIDER_MISSING(
            f"{path} does not exist; this node's providers: {', '.join(others) or 'none'}",
            'Create it on the node, with mode 0600: {"env": {"ANTHROPIC_AUTH_TOKEN": "..."}}',
        )
    return provider


def read_provider(path: str) -> Provider | None:
    """Return the provider in a settings file, or None if there is no such file."""
    from node_agent.system.config import user_json

    found = user_json.read(path, _ProviderFile)
    if found is None:
        return None
    env = {key: _as_variable(value) for key, value in found.env.items()}
    for key, value in env.items():
        if not re.fullmatch(r"[A-Za-z_]\w*", key, re.ASCII) or "\0" in value:
            raise BAD_CONFIG(f"{path}: env.{key} cannot be a variable", "Correct the file.")
    return Provider(path, env)


def _as_variable(value: str | float) -> str:
    # A key is often pasted with the line break or the space that followed it.
    return str(value).lower() if isinstance(value, bool) else str(value).strip()


def store(job: Job, secrets: Secrets) -> None:
    durable.write_json(path_of(job), secrets, sync=False)


def read(job: Job) -> Secrets | None:
    """Return the worker's secrets, or None once the job has ended."""
    return durable.read_record(path_of(job), Secrets)


def path_of(job: Job) -> str:
    return f"{job.private_dir}/agent-secrets.json"


def keys_in(env: Mapping[str, str]) -> list[str]:
    """Return the values that must never be shown."""
    return longest_first(value for name, value in env.items() if re.search(_SECRET_NAME, name))


def keys_in_text(text: str) -> list[str]:
    """Return the secrets in a file such as `.env`. docs/project-file.md says what counts as one."""
    named = (
        (double or single or bare)
        for name, double, single, bare in re.findall(_ASSIGNMENT, text)
        if re.search(_SECRET_NAME_IN_FILE, name)
    )
    passwords = re.findall(_URL_PASSWORD, text)
    return longest_first([*named, *passwords, *_private_key_lines(text), *_tokens(text)])


def _private_key_lines(text: str) -> list[str]:
    """Return each line of the PEM keys, since a terminal or a diff puts other text between them."""
    bodies = "\n".join(re.findall(_PRIVATE_KEY, text)).replace("\\n", "\n")
    return re.findall(r"[A-Za-z0-9+/=]{16,}", bodies)


def _tokens(text: str) -> list[str]:
    """Return what looks random in a variable of any name, or in a file that is one word."""
    values = [text] if len(text.split()) == 1 else []
    runs = re.findall(r"[A-Za-z0-9]{20,}", "\n".join(values + re.findall(_VARIABLE_VALUE, text)))
    return [run for run in runs if not run.isalpha() and not run.isdigit()]


def longest_first(keys: Iterable[str]) -> list[str]:
    """Order keys for hiding, since one may hold another. One too short to be a key is dropped."""
    return sorted({key for key in keys if len(key) >= _SHORTEST_SECRET}, key=len, reverse=True)


def hide(keys: list[str], text: str) -> str:
    for key in keys:
        text = text.replace(key, "[hidden]")
    return text


def without_keys(job: Job, text: str) -> str:
    return hide((read(job) or Secrets()).hidden, text)


def fit_to_show(job: Job, text: str, limit: int | None = 2000) -> str:
    """Shorten the agent's text, and hide the keys that a server's refusal may quote."""
    text = printable(without_keys(job, text)).strip()
    if limit and len(text) > limit:
        return f"{text[:limit]}… (see `orca-ctl transcript {job.session}`)"
    return text
