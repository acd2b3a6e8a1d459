"""Claude Code."""

import re
import shlex
import time
from collections.abc import Mapping
from typing import Any

from node_agent.jobs.registry import Job
from node_agent.protocol.errors import BAD_CONFIG
from node_agent.protocol.spawn_options import SpawnOptions
from node_agent.system.store import durable
from node_agent.workers.agents import instructions, screens, transcript, turns
from node_agent.workers.agents.backends import (
    claude_files,
    claude_history,
    claude_keys,
    claude_sandbox,
    claude_settings,
    claude_status_line,
    claude_transcript,
    own_settings,
)
from node_agent.workers.agents.backends.base import (
    Backend,
    Conversation,
    Keys,
    Start,
    option_among,
    refuse_options,
)
from node_agent.workers.agents.history.format import HistoryFormat
from node_agent.workers.agents.menus import MenuStyle
from node_agent.workers.agents.plan import AgentPlan
from node_agent.workers.agents.secrets import Provider, chooses_provider
from node_agent.workers.agents.state import State

_EVENTS = (
    "SessionStart",
    "UserPromptSubmit",
    "PreToolUse",
    "PermissionRequest",
    "Stop",
    "StopFailure",
)
_SETTLE_SECONDS = 1.5
_NOTICE_LINES = 5
_PROMPT_MARK = "\u276f"


class Driver(Backend):
    menu_style = MenuStyle(own_words="Type something", submit_form="Submit answers")

    def check(self, spec: SpawnOptions, given: list[str], provider: Provider | None) -> None:
        claude_settings.read(given)
        refuse_options(
            given,
            ["-p", "--print", "--bg", "--background", "--bare", "--safe-mode", "--"],
            "with which the worker could not be followed",
            "Leave it out, and give the task with --prompt or --prompt-file.",
        )
        if provider and not self.spec.has_key_in(provider.env):
            raise BAD_CONFIG(
                f"{provider.path} has no key for Claude Code, which would use the node's own login",
                "Set env.ANTHROPIC_AUTH_TOKEN there: any text, if the server needs no key.",
            )
        if spec.trust_worktree and not spec.sandbox:
            claude_files.check_state_file(spec.remote_env)

    def arguments(self, start: Start) -> list[str]:
        spec, workspace = start.plan.options, start.plan.workspace
        if workspace.sandbox_id:
            claude_sandbox.trust(start.env, workspace.worktree)
            start.env |= claude_sandbox.variables(workspace.sandbox_id)
        elif spec.trust_worktree:
            claude_files.trust(start.env, workspace, needs_no_login=start.provider is not None)
        handlers = {name: {"type": "command", "command": start.hook(name)} for name in _EVENTS}
        settings: dict[str, Any] = {
            "hooks": {name: [{"hooks": [handler]}] for name, handler in handlers.items()},
            "permissions": {"allow": _allow_rules(start)},
            # This `env` beats that of the user's settings, which beats the process's.
            "env": {"VISUAL": start.env["VISUAL"]},
        }
        own = claude_settings.read(start.given)
        theirs = own.get("statusLine") or claude_files.user_setting("statusLine", start.env)
        settings["statusLine"] = claude_status_line.setting(start.job, theirs)
        if start.provider:
            _use_provider(settings, start, start.provider, own)
        if spec.sandbox:
            settings |= claude_sandbox.SETTINGS
        settings = own_settings.merged(own, settings)
        path = f"{start.job.private_dir}/claude-settings.json"
        durable.write_json(path, settings, sync=False)
        added = [f"--settings={path}", *self.model_arguments(spec)]
        has_mode = option_among(start.given, "--permission-mode", "--dangerously-skip-permissions")
        if not (has_mode or "defaultMode" in settings["permissions"]):
            mode = "bypassPermissions" if spec.sandbox else "acceptEdits"
            added.append(f"--permission-mode={mode}")
        if start.plan.conversation:
            added.append(f"--resume={start.plan.conversation}")
        return added

    def sandbox_copy(self, path: str, data: bytes, *, own_login: bool) -> bytes | None:
        return claude_sandbox.copy_of(path, data, own_login=own_login)

    def login_variables(self, env: Mapping[str, str]) -> list[str]:
        return claude_sandbox.login_variables(env)

    def login_expiry(self, data: bytes) -> float | None:
        return claude_sandbox.login_expiry(data)

    def catch_up(self, job: Job, state: State) -> None:
        """Notice a turn's real end, an interruption or an answered dialog, which fire no hook."""
        own = claude_files.own_status(state)
        if state.stop_reported and (own is None or own.status not in ("busy", "waiting")):
            state.become("idle")
        if own is None:
            return
        is_news = own.written_at > (state.since or 0)
        # A hook that tells more, such as why the turn ended, may still be on its way.
        is_settled = min(state.age(), time.time() - own.written_at) > _SETTLE_SECONDS
        if own.status == "waiting":
            if is_news and is_settled and state.activity in ("working", "idle"):
                state.become("needs_input")
                # With hooks off every dialog comes this way, and the screen says more about it.
                state.question = own.waiting_for if state.hooks_run else None
        elif state.activity == "needs_input":
            # With no news, one of the user's own hooks has answered before a dialog was drawn.
            if is_news or is_settled:
                state.become("working" if own.status == "busy" else "idle")
        elif own.status == "busy":
            if is_news and is_settled and state.activity != "working":
                turns.begin(state, state.turn)
        elif is_news and is_settled and state.activity == "working":
            state.become("idle")
        elif is_news and is_settled and own.status == "idle":
            state.background_tasks = []  # A person has ended them, which starts no turn.
        if state.activity == "idle" and own.status == "shell" and not state.background_tasks:
            state.background_tasks = ["a shell command"]

    def find_conversation(
        self, plan: AgentPlan, env: Mapping[str, str], started_at: float
    ) -> Conversation | None:
        return claude_files.find_conversation(env, plan.workspace.worktree, started_at)

    def transcript_parser(self) -> transcript.Parser:
        return claude_transcript.parse

    def history(self) -> HistoryFormat:
        return claude_history.ClaudeHistory()

    def keys(self, state: State) -> Keys:
        return claude_keys.bound_in(claude_files.config_dir_of(state))

    def shows_dialog(self, screen: str) -> bool:
        # A dialog takes the place of the input box, under which a notice may also name keys.
        *above, foot = screens.sections(screen)
        box = above[-1] if len(above) > 1 and len(foot) <= _NOTICE_LINES else []
        return not "".join(box).startswith(_PROMPT_MARK) and super().shows_dialog(screen)


def _use_provider(
    settings: dict[str, Any], start: Start, provider: Provider, own: dict[str, Any]
) -> None:
    """Make the provider's key and endpoint beat, or blank, any that other settings hold."""
    elsewhere = claude_files.variables_set(start.env, start.plan.workspace)
    rivals = filter(chooses_provider, [*elsewhere, *claude_settings.variables(own)])
    model = start.plan.options.model or claude_settings.value_of(start.given, "--model")
    env = dict.fromkeys([*claude_settings.CREDENTIALS, "ANTHROPIC_BASE_URL", *rivals], "")
    env |= claude_settings.completed(provider.env, model)
    if model:
        env["ANTHROPIC_MODEL"] = model
    # A key in ANTHROPIC_API_KEY stops at a dialog until it is approved; one from a helper does not.
    key, helper = env["ANTHROPIC_API_KEY"], ""
    if key and not env["ANTHROPIC_AUTH_TOKEN"]:
        key_file = f"{start.job.private_dir}/api-key"
        durable.write_file(key_file, key.encode(), sync=False)
        helper = shlex.join(["cat", key_file])
    env["ANTHROPIC_API_KEY"] = start.env["ANTHROPIC_API_KEY"] = ""
    settings["env"] = env | settings["env"]
    settings["apiKeyHelper"] = helper


def _allow_rules(start: Start) -> list[str]:
    spec = start.plan.options
    exact = instructions.allowed_commands(spec, start.plan.workspace)
    # An exact rule cannot hold a `*`, even escaped; as a wildcard it at least matches itself.
    escaped = [re.sub(r"[\\()]", r"\\\g<0>", command) for command in exact]
    prefixes = [f"{shlex.join(argv)} *" for argv in instructions.allowed_prefixes(spec)]
    return [f"Bash({pattern})" for pattern in [*prefixes, *escaped]]
