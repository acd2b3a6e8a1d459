"""What Codex gets of the user's own files in a sandbox."""

import base64
import json
import os
import re
from collections.abc import Mapping
from contextlib import suppress

from node_agent.system.store import beneath

_MAX_CONFIG_BYTES = 4 << 20
_BEARER_TOKEN = rb"""(\bexperimental_bearer_token\s*=\s*)("[^"\n]*"|'[^'\n]*')"""


def copy_of(path: str, data: bytes, *, own_login: bool) -> bytes | None:
    """Return a file without its refresh token, or without keys that the worker does not use."""
    if path.endswith(".toml") and not own_login:
        return re.sub(_BEARER_TOKEN, rb'\1""', data)
    if os.path.basename(path) != "auth.json":
        return data
    try:
        document = json.loads(data)
        if document.get("tokens"):
            document["tokens"]["refresh_token"] = ""
    except (ValueError, TypeError, AttributeError):
        return None
    return json.dumps(document).encode()


def login_expiry(data: bytes) -> float | None:
    """Return the `exp` claim of the access token, which is a JWT."""
    with suppress(ValueError, LookupError, TypeError, AttributeError):
        claims = json.loads(data)["tokens"]["access_token"].split(".")[1]
        return float(json.loads(base64.urlsafe_b64decode(f"{claims}=="))["exp"])
    return None


def login_variables(env: Mapping[str, str]) -> list[str]:
    """Return the variables from which the model providers in the user's config take their keys."""
    path = f"{env.get('CODEX_HOME') or os.path.expanduser('~/.codex')}/config.toml"
    try:
        config = beneath.read_untrusted(path, _MAX_CONFIG_BYTES).decode(errors="replace")
    except OSError:
        config = ""
    return ["CODEX_API_KEY", *re.findall(r"""\benv_key\s*=\s*["'](\w+)""", config)]
