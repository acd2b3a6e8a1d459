"""The keys that open Claude Code's editor and submit a message, as the user has bound them."""

import json
import re
from contextlib import suppress

from node_agent.protocol.agents import AGENT_NOT_LISTENING
from node_agent.system.store.beneath import read_untrusted
from node_agent.workers.agents.backends.base import Keys

_MAX_BYTES = 1 << 20
_EDIT, _SUBMIT = "chat:externalEditor", "chat:submit"
_DEFAULTS = {("C-g",): _EDIT, ("C-x", "C-e"): _EDIT, ("Enter",): _SUBMIT}
_MODIFIERS = {"ctrl": "C-", "control": "C-", "alt": "M-", "opt": "M-", "option": "M-", "meta": "M-"}
_NAMED_KEYS = {"enter": "Enter", "return": "Enter", "tab": "Tab", "space": "Space"}
# A terminal sends these as it sends Enter, Tab or a plain character, or not at all.
_AMBIGUOUS = r"C-(?:M-)?(?:[^a-z]|[mih]$)"


def bound_in(config_dir: str) -> Keys:
    """Return the user's keys. Raise if an action has none that a terminal can press."""
    path = f"{config_dir}/keybindings.json"
    actions: dict[tuple[str, ...], str | None] = {**_DEFAULTS, **_users_bindings(path)}

    def chord_for(action: str) -> tuple[str, ...]:
        for chord, bound in actions.items():
            if bound == action:
                return chord
        raise AGENT_NOT_LISTENING(
            f"nothing was sent, because {path} leaves no key for {action} that tmux can press",
            f'Bind one in its Chat context, such as "ctrl+x ctrl+y": "{action}".',
        )

    return Keys(open_editor=chord_for(_EDIT), submit=chord_for(_SUBMIT))


def _users_bindings(path: str) -> dict[tuple[str, ...], str | None]:
    # Claude Code also keeps its defaults when it cannot use the file.
    with suppress(OSError, ValueError, LookupError, TypeError, AttributeError):
        blocks = json.loads(read_untrusted(path, _MAX_BYTES))["bindings"]
        return {
            chord: action
            for block in blocks
            if block["context"] == "Chat"
            for written, action in block["bindings"].items()
            if (chord := tuple(map(_tmux_name, written.lower().split()))) and all(chord)
        }
    return {}


def _tmux_name(keystroke: str) -> str:
    """Return tmux's name for a keystroke such as `ctrl+s`, or "" if it has none."""
    *modifiers, key = keystroke.split("+")
    if not (_MODIFIERS.keys() >= set(modifiers) and (len(key) == 1 or key in _NAMED_KEYS)):
        return ""
    name = "".join(sorted(_MODIFIERS[word] for word in modifiers)) + _NAMED_KEYS.get(key, key)
    return "" if re.match(_AMBIGUOUS, name) else name
