"""Codex."""

import json
import os
import re
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from node_agent.jobs import runners
from node_agent.jobs.registry import Job
from node_agent.protocol.errors import BAD_CONFIG
from node_agent.protocol.spawn_options import SpawnOptions
from node_agent.system.store import durable
from node_agent.workers.agents import instructions, transcript
from node_agent.workers.agents.backends import codex_history, codex_sandbox, codex_transcript
from node_agent.workers.agents.backends.base import (
    Backend,
    Conversation,
    Start,
    option_among,
    refuse_options,
)
from node_agent.workers.agents.history.format import HistoryFormat
from node_agent.workers.agents.menus import MenuStyle
from node_agent.workers.agents.plan import AgentPlan
from node_agent.workers.agents.secrets import Provider
from node_agent.workers.agents.state import State

_EVENTS = {
    "SessionStart": "session_start",
    "UserPromptSubmit": "user_prompt_submit",
    "PreToolUse": "pre_tool_use",
    "PermissionRequest": "permission_request",
    "Stop": "stop",
}
_HOOK_SECONDS = 60
_KEY_VARIABLE = "ORCA_PROVIDER_KEY"
_OPENAI = "https://api.openai.com/v1"
_BYPASSES = ("--dangerously-bypass-approvals-and-sandbox", "--yolo", "--approve-for-me")
_TAIL_BYTES = 64 << 10
_DRAW_SECONDS = 3
_STILL_SECONDS = 5
# The keys that we press. For this process they beat the user's own keymap.
_KEYMAP = {
    "tui.keymap.global.open_external_editor": "ctrl-g",
    "tui.keymap.composer.submit": "enter",
}


class Driver(Backend):
    menu_style = MenuStyle(
        heading=r"Would you like to |Do you want to |Question \d+/\d+",
        own_words="None of the above",
        open_own_words=("Tab",),
    )

    def check(self, spec: SpawnOptions, given: list[str], provider: Provider | None) -> None:
        refuse_options(
            given,
            ["exec", "resume", "--remote", "--cloud", "--"],
            "with which the worker could not be followed",
            "Leave it out. Give the task with --prompt or --prompt-file, and resume with --resume.",
        )
        if spec.model and spec.model not in given:
            refuse_options(given, ["-m", "--model"], "and so does the spawn", "Give it once.")
        if provider is None:
            return
        refuse_options(given, ["--oss"], "which is another provider", "Leave one of them out.")
        if not self.spec.has_key_in(provider.env):
            raise BAD_CONFIG(
                f"{provider.path} has no key for Codex",
                "Set env.OPENAI_API_KEY there: any text, if the server needs no key.",
            )
        if re.search("[@?]", provider.env.get("OPENAI_BASE_URL", "")):
            raise BAD_CONFIG(
                f"{provider.path}: `ps` would show the password or query in env.OPENAI_BASE_URL",
                "Put the key in env.OPENAI_API_KEY.",
            )

    def arguments(self, start: Start) -> list[str]:
        spec, workspace = start.plan.options, start.plan.workspace
        config = _hooks(start) | _KEYMAP | {"check_for_update_on_startup": False}
        model = spec.model
        if start.provider:
            env = start.provider.env
            model = model or env.get("OPENAI_MODEL")
            start.env[_KEY_VARIABLE] = env["OPENAI_API_KEY"]
            # A snapshot holds the whole environment, key included, and a kill leaves it behind.
            config["features.shell_snapshot"] = False
            config["model_provider"] = "orca-fleet"
            config["model_providers.orca-fleet"] = {
                "name": spec.api_provider,
                "base_url": env.get("OPENAI_BASE_URL") or _OPENAI,
                "env_key": _KEY_VARIABLE,
                "wire_api": "responses",
            }
        if spec.trust_worktree or spec.sandbox:
            trusted = os.path.realpath(
                workspace.worktree if spec.sandbox else workspace.main_checkout
            )
            config["projects"] = {trusted: {"trust_level": "trusted"}}
        # Codex 0.153 refuses the flag.
        needs_flag = "--no-daemon" not in start.given and "--no-daemon" in start.read_help()
        added = ["--no-daemon"] if needs_flag else []
        if model and not option_among(start.given, "-m", "--model"):
            added.append(f"--model={model}")
        if not option_among(start.given, "-a", "--ask-for-approval", *_BYPASSES):
            added.append(f"--ask-for-approval={'never' if spec.sandbox else 'on-request'}")
        if not option_among(start.given, "-s", "--sandbox", *_BYPASSES):
            if spec.sandbox:  # Its own would not start inside ours.
                added.append("--sandbox=danger-full-access")
            else:
                config["sandbox_workspace_write.network_access"] = True
                added += [
                    "--sandbox=workspace-write",
                    *(f"--add-dir={d}" for d in _git_dirs(start)),
                ]
        if not spec.sandbox:
            _write_rules(start)
        added += [f"--config={key}={_toml(value)}" for key, value in config.items()]
        return [*added, "resume", start.plan.conversation] if start.plan.conversation else added

    def sandbox_copy(self, path: str, data: bytes, *, own_login: bool) -> bytes | None:
        return codex_sandbox.copy_of(path, data, own_login=own_login)

    def login_variables(self, env: Mapping[str, str]) -> list[str]:
        return codex_sandbox.login_variables(env)

    def login_expiry(self, data: bytes) -> float | None:
        return codex_sandbox.login_expiry(data)

    def catch_up(self, job: Job, state: State) -> None:
        """Notice an answered dialog, which fires no hook. The transcript shows a turn's end."""
        if state.activity not in ("working", "needs_input"):
            return
        title = _title(job)
        asks = title is not None and b"Action Required" in title
        if state.stop_reported and not asks and _has_gone_quiet(job, state):
            state.become("idle")
        elif state.activity == "working":
            # The title spares us a look at the screen, unless the user has turned it off.
            if (asks or title is None) and self.shows_dialog(runners.terminal_of(job).screen()):
                state.become("needs_input")
        elif not asks:
            # The hook runs before the dialog is drawn, and one of the user's may answer instead.
            drawn = state.screen is not None or state.age() > _DRAW_SECONDS
            if drawn and not self.shows_dialog(runners.terminal_of(job).screen()):
                state.become("working")

    def find_conversation(
        self, plan: AgentPlan, env: Mapping[str, str], started_at: float
    ) -> Conversation | None:
        worktree = plan.workspace.worktree
        found = plan.conversation or codex_transcript.conversation_in(env, worktree, started_at)
        path = codex_transcript.named(env, found) if found else None
        return Conversation(found, path) if found and path else None

    def transcript_parser(self) -> transcript.Parser:
        return codex_transcript.Parser()

    def history(self) -> HistoryFormat:
        return codex_history.CodexHistory()


def _hooks(start: Start) -> dict[str, Any]:
    """Return our hooks, with hashes that make this one process trust them and no others."""
    import hashlib

    config: dict[str, Any] = {"hooks.state": {}}
    for event, name in _EVENTS.items():
        command = start.hook(event)
        handler = {"type": "command", "command": command, "timeout": _HOOK_SECONDS, "async": False}
        identity = {"event_name": name, "hooks": [handler]}
        text = json.dumps(identity, sort_keys=True, separators=(",", ":"), ensure_ascii=False)
        trust = {"trusted_hash": f"sha256:{hashlib.sha256(text.encode()).hexdigest()}"}
        config[f"hooks.{event}"] = [{"hooks": [handler]}]
        config["hooks.state"][f"/<session-flags>/config.toml:{name}:0:0"] = trust
    return config


def _git_dirs(start: Start) -> list[str]:
    """Return the directories that a commit writes to: not hooks, config, or the user's refs.

    git locks a ref by a file beside it, so the branches of this node's other workers stay open.
    """
    workspace = start.plan.workspace
    with open(f"{workspace.worktree}/.git", "rb") as file:
        own = os.fsdecode(file.read()).removeprefix("gitdir:").strip()
    branches = f"refs/heads/{workspace.branch.partition('/')[0]}"
    # `git gc` would remove the emptied directory, and the sandbox could not make it again.
    with suppress(NotADirectoryError, FileExistsError):  # The refs are in a reftable.
        durable.write_file(f"{workspace.git_common_dir}/{branches}/.keep.lock", b"", sync=False)
    names = ("objects", branches, f"logs/{branches}", "lfs")
    shared = (f"{workspace.git_common_dir}/{name}" for name in names)
    return [os.path.join(workspace.worktree, own), *filter(os.path.isdir, shared)]


def _write_rules(start: Start) -> None:
    """Let allowed commands run unasked outside the sandbox, where ssh keys, caches and GPUs are."""
    spec, workspace = start.plan.options, start.plan.workspace
    allowed = [*instructions.allowed_prefixes(spec), *instructions.allowed_pushes(workspace)]
    for line in [*spec.verify_cmds, *spec.allow_cmds]:
        allowed += filter(None, map(instructions.words_of, instructions.commands_in(line)))
    rules = "".join(f'prefix_rule(pattern={_toml(argv)}, decision="allow")\n' for argv in allowed)
    path = f"{workspace.worktree}/.codex/rules/orca-worker.rules"
    with suppress(NotADirectoryError):  # `.codex` is a file; the sandbox allows the usual work.
        durable.write_file(path, rules.encode(), sync=False)


def _toml(value: object) -> str:
    if isinstance(value, dict):
        return "{" + ",".join(f"{_toml(k)}={_toml(v)}" for k, v in value.items()) + "}"
    if isinstance(value, list):
        return "[" + ",".join(map(_toml, value)) + "]"
    return json.dumps(value, ensure_ascii=False)


def _tail(path: str) -> bytes:
    try:
        with open(path, "rb") as file:
            file.seek(max(os.fstat(file.fileno()).st_size - _TAIL_BYTES, 0))
            return file.read()
    except OSError:
        return b""


def _title(job: Job) -> bytes | None:
    """Return the start of the title that Codex last gave its terminal, if it gave one lately."""
    _, found, rest = _tail(job.record.log_path).rpartition(b"\x1b]0;")
    return rest[:40] if found else None


def _has_gone_quiet(job: Job, state: State) -> bool:
    """Return whether to believe the Stop hook although the transcript has not closed the turn."""
    if not os.path.isfile(state.transcript or ""):
        return True
    return min(state.age(), runners.terminal_of(job).idle_seconds() or 0) > _STILL_SECONDS
