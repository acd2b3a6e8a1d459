"""Turning one of the node's providers into OpenCode's settings."""

from typing import Any

from msgspec import Struct

from node_agent.workers.agents.secrets import Provider


class _Api(Struct):
    """A protocol that OpenCode speaks, and the variables with which a provider's file offers it."""

    # OpenCode's name for it, which comes before the slash in a model's name.
    name: str
    keys: tuple[str, ...]
    base_url: str
    model: str
    # The API's version, which OpenCode wants in the URL and the vendor's own tools add themselves.
    version: str
    default_url: str


_APIS = (
    _Api(
        "anthropic",
        ("ANTHROPIC_AUTH_TOKEN", "ANTHROPIC_API_KEY"),
        "ANTHROPIC_BASE_URL",
        "ANTHROPIC_MODEL",
        "/v1",
        "https://api.anthropic.com",
    ),
    _Api(
        "openai",
        ("OPENAI_API_KEY",),
        "OPENAI_BASE_URL",
        "OPENAI_MODEL",
        "",
        "https://api.openai.com/v1",
    ),
    _Api(
        "google",
        ("GEMINI_API_KEY",),
        "GOOGLE_GEMINI_BASE_URL",
        "GEMINI_MODEL",
        "/v1beta",
        "https://generativelanguage.googleapis.com",
    ),
)


def choose(provider: Provider, model: str | None, env: dict[str, str]) -> dict[str, Any]:
    """Return the settings that leave OpenCode this provider alone, and put its key in `env`."""
    given = provider.env
    offered = {api.name: api for api in _APIS if any(map(given.get, api.keys))}
    prefix, slash, rest = (model or "").partition("/")
    if slash and prefix in offered:
        api, model = offered[prefix], rest
    else:
        api = next(iter(offered.values()))
        model = model or given.get(api.model)
    variable = next(filter(given.get, api.keys))
    url = (given.get(api.base_url) or api.default_url).rstrip("/")
    env["ORCA_PROVIDER_KEY"], env["ORCA_PROVIDER_URL"] = given[variable], url + api.version
    env["OPENCODE_AUTH_CONTENT"] = "{}"  # In place of the node's own logins.
    options: dict[str, Any] = {
        "apiKey": "{env:ORCA_PROVIDER_KEY}",
        "baseURL": "{env:ORCA_PROVIDER_URL}",
    }
    if variable == "ANTHROPIC_AUTH_TOKEN":
        options["headers"] = {"Authorization": "Bearer {env:ORCA_PROVIDER_KEY}"}
    # Listing the model makes OpenCode accept one that its catalogue lacks.
    entry = {"options": options, "models": {model: {}} if model else {}}
    config: dict[str, Any] = {"enabled_providers": [api.name], "provider": {api.name: entry}}
    if model:
        config["model"] = f"{api.name}/{model}"
        if given.get(api.base_url):  # Another vendor may lack the model that writes titles.
            config["small_model"] = config["model"]
    return config
