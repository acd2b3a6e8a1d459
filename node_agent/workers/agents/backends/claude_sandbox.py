"""What Claude Code gets of the user's own files in a sandbox."""

import json
import os
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from node_agent.system.store import beneath, paths
from node_agent.workers.agents.secrets import chooses_provider
from node_agent.workers.sandbox import confinement

# Added to our `--settings`. Its own sandbox cannot start inside ours.
SETTINGS = {"skipDangerousModePermissionPrompt": True, "sandbox": {"enabled": False}}
_KEYS = ("apiKeyHelper", "primaryApiKey", "oauthAccount")
_CLOUD_VARIABLES = {"CLAUDE_CODE_USE_BEDROCK": "AWS_", "CLAUDE_CODE_USE_VERTEX": "GOOGLE_"}
_MAX_STATE_BYTES = 64 << 20


def copy_of(path: str, data: bytes, *, own_login: bool) -> bytes | None:
    """Return a file without refresh tokens, other projects or keys that the worker does not use."""
    name = os.path.basename(path)
    if name not in (".credentials.json", ".claude.json", "settings.json"):
        return data
    try:
        document = json.loads(data)
        document.pop("projects", None)
        if name == ".credentials.json":  # The logins of MCP servers are there too, and stay out.
            document = {"claudeAiOauth": document["claudeAiOauth"] | {"refreshToken": None}}
        if not own_login:
            document = {key: value for key, value in document.items() if key not in _KEYS}
            env = (document.get("env") or {}).items()
            document["env"] = {key: value for key, value in env if not chooses_provider(key)}
    except (ValueError, LookupError, TypeError, AttributeError):
        return None
    return json.dumps(document).encode()


def login_expiry(data: bytes) -> float | None:
    with suppress(ValueError, LookupError, TypeError):
        return float(json.loads(data)["claudeAiOauth"]["expiresAt"]) / 1000
    return None


def login_variables(env: Mapping[str, str]) -> list[str]:
    """Return the variables of the endpoint or the cloud through which the user is logged in."""
    clouds = (prefix for switch, prefix in _CLOUD_VARIABLES.items() if env.get(switch))
    prefixes = ("ANTHROPIC_", *clouds)
    return [name for name in env if name.startswith(prefixes)]


def variables(sandbox_id: str) -> dict[str, str]:
    # Without IS_SANDBOX, root may not skip the permission questions.
    return {"CLAUDE_CODE_TMPDIR": confinement.require(sandbox_id).temp_dir, "IS_SANDBOX": "1"}


def trust(env: Mapping[str, str], tree: str) -> None:
    """Answer the first-run screens and the trust dialog, in the worker's own state file alone."""
    path = f"{env['CLAUDE_CONFIG_DIR']}/.claude.json"
    document: dict[str, Any] = {}
    with suppress(OSError, ValueError, TypeError, RecursionError):
        document |= json.loads(beneath.read_untrusted(path, _MAX_STATE_BYTES))
    document["projects"] = {os.path.realpath(tree): {"hasTrustDialogAccepted": True}}
    document["hasCompletedOnboarding"] = True
    beneath.write_file(paths.sandboxes_dir(), path, json.dumps(document).encode())
