"""The agent's side of a worker's supervisor: how it is started, and what is done each second."""

import os
import shlex
import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import TYPE_CHECKING, NamedTuple

from node_agent.jobs import runners
from node_agent.jobs.registry import Job
from node_agent.jobs.supervisor.watcher import Watcher
from node_agent.protocol.errors import STATE_UNREADABLE, OrcaError
from node_agent.system.process import programs
from node_agent.system.store import durable
from node_agent.workers.agents import (
    command_forms,
    identity,
    observe,
    rate_limits,
    scripts,
    secrets,
    state,
    transcript,
)
from node_agent.workers.agents.backends.base import Start
from node_agent.workers.agents.history.progress import ProgressWriter
from node_agent.workers.agents.hook_server import HookServer
from node_agent.workers.agents.key_mask import store_fingerprints
from node_agent.workers.agents.keyboard import Keyboard, wait_for
from node_agent.workers.agents.plan import PROMPT_FILE, read_plan, read_prompt
from node_agent.workers.agents.tmux_faults import TmuxFaults

if TYPE_CHECKING:
    from node_agent.workers.agents.confined import ConfinedAgent

# An interface that is still starting ignores the key, so it is pressed again soon.
_EDITOR_KEY_SECONDS = 1
_CONFIRM_SECONDS = 3
_HELP_SECONDS = 60


class Callbacks(NamedTuple):
    """What the layers above do each second, and as soon as a hook has reported a question."""

    before_tick: Callable[[], None]
    after_tick: Callable[[], None]
    on_question: Callable[[], None]


def for_worker(job: Job, callbacks: Callbacks) -> Watcher:
    """Return the watcher of a worker's agent."""
    return _AgentWatcher(job, callbacks)


class _AgentWatcher:
    def __init__(self, job: Job, callbacks: Callbacks) -> None:
        self._job = job
        self._callbacks = callbacks
        self._plan = read_plan(job)
        self._keyboard = Keyboard(job)
        self._backend = self._keyboard.backend
        self._first_message: str | None = None
        self._keys: list[str] = []
        self._env: dict[str, str] = {}
        self._started_at = time.time()
        history_until = self._started_at if self._plan.conversation else 0
        self._follower = transcript.TranscriptFollower(
            job, self._backend.transcript_parser(), history_until
        )
        history = self._backend.history()
        self._progress = ProgressWriter(job, history) if history else None
        self._tmux_faults = TmuxFaults(job)
        self._hook_server: HookServer | None = None
        self._sandbox: ConfinedAgent | None = None

    def invocation(self, login_env: dict[str, str], /) -> tuple[list[str], dict[str, str]]:
        job = self._job
        keys = secrets.read(job)
        if keys is None:
            raise STATE_UNREADABLE("the worker's keys are gone", "Spawn it again.")
        env = self._env = self._environment(login_env, keys)
        own = [text for name, text in env.items() if self._backend.spec.has_key_in({name: text})]
        keys.hidden = secrets.longest_first([*secrets.keys_in(env), *own, *keys.hidden])
        self._keys = keys.hidden
        secrets.store(job, keys)
        store_fingerprints(job, keys.hidden)
        if sandbox_id := self._plan.workspace.sandbox_id:
            from node_agent.workers.agents.confined import ConfinedAgent

            self._sandbox = ConfinedAgent(job, sandbox_id, self._backend, keys, env)
        return self._confined(self._command(keys.provider)), env

    def _confined(self, argv: list[str]) -> list[str]:
        return self._sandbox.wrap(argv) if self._sandbox else argv

    def _command(self, provider: secrets.Provider | None) -> list[str]:
        """Write the files that the agent needs, complete its environment, and return its argv."""
        job, backend, env = self._job, self._backend, self._env
        names, command = backend.spec.programs, self._plan.options.command
        if not names:
            # From a file, where `ps` does not show it and no length is too great.
            script = f"{job.private_dir}/command"
            durable.write_file(script, (command or "").encode(), sync=False)
            return ["bash", script]
        if self._plan.backend.driver:  # A one-shot run has hooks too.
            self._hook_server = HookServer(job, self._callbacks.on_question)
            scripts.install(job, self._hook_server.directory, env, in_sandbox=bool(self._sandbox))
        forms = command_forms.of(self._plan.options)
        line = forms.plain or os.path.basename(programs.find_any(names, env["PATH"]) or names[0])
        parsed = identity.parse(line)
        read_help = partial(self._read_help, _with_arguments(line, parsed.shells))
        start = Start(job, self._plan, provider, env, parsed.argv[1:], read_help)
        added = backend.arguments(start)
        if self._sandbox:
            added = [*backend.spec.sandbox_arguments, *added]
        line = _with_arguments(forms.with_task if backend.is_one_shot else line, parsed.shells)
        if backend.spec.task_from == "stdin":
            line = f"exec <{shlex.quote(job.path(PROMPT_FILE))}; {line}"
        return ["bash", "-c", line, "bash", *added]

    def _environment(self, login_env: dict[str, str], keys: secrets.Secrets) -> dict[str, str]:
        spec, workspace = self._plan.options, self._plan.workspace
        env, backend = login_env | keys.remote_env, self._backend.spec
        if keys.provider:
            rivals = {*filter(secrets.chooses_provider, env), *filter(backend.is_providers, env)}
            env = {name: env[name] for name in env if name not in rivals} | keys.provider.env
        told = {
            "WORKER_SESSION_CONTEXT": workspace.context_dir,
            "ORCA_TASK_FILE": workspace.task_file,
            "ORCA_MODEL": spec.model,
            "ORCA_RUNTIME_PROFILE": spec.runtime_profile,
        }
        return env | {name: value for name, value in told.items() if value}

    def hidden(self) -> list[bytes]:
        return [os.fsencode(key) for key in self._keys]

    def tick(self) -> None:
        if self._hook_server:
            # Not sooner: starting the agent is only safe while this process has one thread.
            self._hook_server.serve()
        self._callbacks.before_tick()
        if self._sandbox:
            self._sandbox.keep_logged_in()
        if self._backend.spec.task_from == "files":
            return
        # A terminal that is gone or busy, or a full disk: the next tick tries again.
        with suppress(OrcaError, OSError), self._tmux_faults.reported():
            self._follow_transcript()
            known = observe.refresh(self._job, self._backend)
            if rate_limits.is_due(known):
                rate_limits.recover(self._job, self._keyboard)
            elif known.task_delivered:
                self._first_message = None
                if not self._backend.reports_activity:
                    observe.watch_for_dialog(self._job, self._backend, known)
            elif known.activity == "starting" and self._backend.spec.task_from == "keyboard":
                self._type_task(known)
        self._callbacks.after_tick()

    def _follow_transcript(self) -> state.State:
        known = state.read(self._job)
        if known.conversation is None and known.task_offered:
            found = self._backend.find_conversation(self._plan, self._env, self._started_at)
            if found:
                with state.change(self._job) as known:
                    if known.conversation is None:  # Otherwise a hook has reported meanwhile.
                        known.conversation, known.transcript = found.id, found.transcript
                        known.agent_pid = found.agent_pid
        if known.transcript:
            self._follower.follow(known.conversation, known.transcript)
            if self._progress:
                self._progress.update(known.transcript)
        return known

    def _type_task(self, known: state.State) -> None:
        job, keyboard = self._job, self._keyboard
        message = self._first_message = self._first_message or keyboard.as_message(read_prompt(job))
        if known.task_offered:
            keyboard.submit_again(message)
            return
        if not wait_for(self._may_be_ready, _EDITOR_KEY_SECONDS):
            return
        with keyboard.locked():
            # A tmux that takes no input must fail before the task counts as offered.
            runners.terminal_of(job).require_input()
            keyboard.fill(message, _EDITOR_KEY_SECONDS)
            with state.change(job) as known:
                known.task_offered = True
                if not self._backend.reports_activity:  # It will never say so itself.
                    known.task_delivered = True
                    known.become("unknown")
            keyboard.submit(message)
        wait_for(lambda: self._follow_transcript().task_delivered, _CONFIRM_SECONDS)

    def _may_be_ready(self) -> bool:
        terminal = runners.terminal_of(self._job)
        # The editor's key can be pressed until it works, but a paste that comes too early is lost.
        can_retry = self._backend.spec.input_by == "editor"
        is_still = (terminal.idle_seconds() or 0) > observe.READY_SECONDS
        return (can_retry or is_still) and self._backend.takes_task(terminal, self._plan)

    def _read_help(self, line: str) -> str:
        """Return what the program prints when `line`, which passes on arguments, gets --help."""
        argv = self._confined(["bash", "-c", line, "bash", "--help"])
        worktree = self._plan.workspace.worktree
        return programs.run(argv, timeout=_HELP_SECONDS, env=self._env, cwd=worktree).text


def _with_arguments(line: str, shells: int) -> str:
    """Make `line` pass our arguments on to the program inside that many `sh -c '...'`."""
    suffix = ' "$@"'
    for _ in range(shells):
        # Quoted, and with no space before it, it lengthens the last word: the inner shell's line.
        suffix = f'{shlex.quote(suffix)} sh "$@"'
    return line.strip() + suffix
