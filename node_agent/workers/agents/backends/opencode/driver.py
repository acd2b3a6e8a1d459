"""Starting OpenCode with our plugin, and following it."""

import json
import os
import re
import shlex
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from node_agent.jobs import runners
from node_agent.jobs.registry import Job
from node_agent.jobs.runners.base import Terminal
from node_agent.protocol.errors import USAGE
from node_agent.protocol.spawn_options import SpawnOptions
from node_agent.system.store import durable
from node_agent.workers.agents import instructions, transcript
from node_agent.workers.agents.backends import own_settings
from node_agent.workers.agents.backends.base import (
    Backend,
    Keys,
    Start,
    option_among,
    refuse_options,
)
from node_agent.workers.agents.backends.opencode import history, providers, screen
from node_agent.workers.agents.history.format import HistoryFormat
from node_agent.workers.agents.menus import MenuStyle
from node_agent.workers.agents.scripts import HOOK_SCRIPT
from node_agent.workers.agents.secrets import Provider
from node_agent.workers.agents.state import State

_DRAW_SECONDS = 3
# No dialog takes these keys, so ours cannot answer one that opens at the wrong moment.
_KEYS = Keys(open_editor=("F9",), submit=("F10",), to_end=("F8",))
_KEYBINDS = {
    "editor_open": "<leader>e,f9",
    "input_submit": "return,f10",
    "input_buffer_end": "end,f8",
}


class Driver(Backend):
    menu_style = MenuStyle(
        own_words="Type your own answer",
        open_own_words=("Enter",),
        close_own_words=("Enter",),
        review_page=r"(?m)^ *Review$",
        submit_form="Confirm$",
        side_by_side="Allow once$|Confirm$",
        tick="Enter",
        finish_ticking="Tab",
    )

    def check(self, spec: SpawnOptions, given: list[str], provider: Provider | None) -> None:
        refuse_options(
            given,
            ["run", "attach", "serve", "--pure", "--mini", "--prompt", "--"],
            "with which the worker could not be followed",
            "Leave it out, and give the task with --prompt or --prompt-file.",
        )
        refuse_options(
            given, ["-c", "--continue", "-s", "--session"], "which is ours to give", "Use --resume."
        )
        if spec.model:
            refuse_options(given, ["-m", "--model"], "and so does the spawn", "Give it once.")
        # OpenCode's settings read {file:PATH} as that file's text.
        if re.search("[{}]", spec.model or ""):
            raise USAGE(f"{spec.model!r} is not a model's name", "`opencode models` lists them.")
        super().check(spec, given, provider)
        if spec.model and "/" not in spec.model and not provider:
            raise USAGE(
                f"OpenCode would ignore --model {spec.model}, which names no provider",
                "Write it as PROVIDER/MODEL. `opencode models` on the node lists them.",
            )

    def arguments(self, start: Start) -> list[str]:
        env, model = start.env, start.plan.options.model
        config = own_settings.parse(env.get("OPENCODE_CONFIG_CONTENT"), "OPENCODE_CONFIG_CONTENT")
        ours: dict[str, Any] = {"plugin": [_write_plugin(start)]}
        if start.provider:
            ours |= providers.choose(start.provider, model, env)
            model = ours.get("model")
        env["OPENCODE_CONFIG_CONTENT"] = json.dumps(own_settings.merged(config, ours))
        env["OPENCODE_TUI_CONFIG"] = _write_keybinds(start)
        env["OPENCODE_DISABLE_AUTOUPDATE"] = "1"
        env.pop("OPENCODE_PURE", None)  # It would leave our plugin out.
        added = (
            [f"--model={model}"] if model and not option_among(start.given, "-m", "--model") else []
        )
        if start.plan.conversation:
            added.append(f"--session={start.plan.conversation}")
        return added

    def sandbox_copy(self, path: str, data: bytes, *, own_login: bool) -> bytes | None:
        # A refresh token works once, so using a copy would log every other session out.
        secrets = "refresh" if path.endswith("/auth.json") else None if own_login else "apiKey"
        if secrets is None or not path.endswith((".json", ".jsonc")):
            return data
        return re.sub(rf'("{secrets}"\s*:\s*)"(?:\\.|[^"\\])*"'.encode(), rb'\1""', data)

    def login_variables(self, env: Mapping[str, str]) -> list[str]:
        """Return the variables that the user's settings read, as `{env:NAME}`."""
        directory = f"{env.get('XDG_CONFIG_HOME') or env['HOME'] + '/.config'}/opencode"
        texts = [env.get("OPENCODE_CONFIG_CONTENT", "")]
        for name in ("config.json", "opencode.json", "opencode.jsonc"):
            with suppress(OSError):
                texts.append(Path(directory, name).read_text(errors="replace"))
        return re.findall(r"\{env:(\w+)\}", "".join(texts))

    def catch_up(self, job: Job, state: State) -> None:
        """Notice the end of a turn, and an answered dialog."""
        if state.stop_reported:
            state.become("idle")
        elif state.activity == "needs_input":
            # The plugin reports a dialog before it is drawn.
            is_drawn = state.screen is not None or state.age() > _DRAW_SECONDS
            if is_drawn and not self.shows_dialog(self.screen(runners.terminal_of(job))):
                state.become("working")

    def transcript_parser(self) -> transcript.Parser:
        return history.parse

    def history(self) -> HistoryFormat:
        return history.OpenCodeHistory()

    def keys(self, state: State) -> Keys:
        return _KEYS

    def screen(self, terminal: Terminal) -> str:
        return screen.redrawn(terminal.coloured_screen())


def _write_plugin(start: Start) -> str:
    """Write the plugin for this worker, and return its URL."""
    options, env = start.plan.options, start.env
    data_home = env.get("XDG_DATA_HOME") or f"{env['HOME']}/.local/share"
    skipping = ("--auto", "--yolo", "--dangerously-skip-permissions")
    asks = not (options.sandbox or option_among(start.given, *skipping))
    prefixes = [f"{shlex.join(argv)} *" for argv in instructions.allowed_prefixes(options)]
    setup = {
        "hook": start.job.path(HOOK_SCRIPT),
        # Beside OpenCode's own record, so that both last as long and a sandbox can write both.
        "transcripts": f"{data_home}/opencode/orca-fleet",
        "asks": asks,
        "allowed": [*prefixes, *instructions.allowed_commands(options, start.plan.workspace)],
    }
    source = Path(__file__).with_name("plugin.js").read_text()
    path = f"{start.job.private_dir}/opencode-plugin.js"
    durable.write_file(path, f"const SETUP = {json.dumps(setup)}\n{source}".encode(), sync=False)
    return Path(path).as_uri()


def _write_keybinds(start: Start) -> str:
    """Write the settings for its interface, which go on top of the user's, and return the path."""
    own = start.env.get("OPENCODE_TUI_CONFIG")
    theirs = own_settings.read(os.path.expanduser(own)) if own else {}
    path = f"{start.job.private_dir}/opencode-tui.json"
    durable.write_json(path, own_settings.merged(theirs, {"keybinds": _KEYBINDS}), sync=False)
    return path
