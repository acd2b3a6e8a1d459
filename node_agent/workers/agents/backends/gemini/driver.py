"""Starting Gemini CLI, and following it through its transcript and its screen.

Its hooks would not do: none fires for a dialog about a quota or when a turn is cancelled, and none
at all in a folder that is not trusted.
"""

import re
from collections.abc import Mapping

from node_agent.jobs import runners
from node_agent.jobs.registry import Job
from node_agent.jobs.runners.base import Terminal
from node_agent.protocol.spawn_options import SpawnOptions
from node_agent.workers.agents import failures, screens, transcript
from node_agent.workers.agents.backends.base import (
    Backend,
    Conversation,
    Keys,
    Start,
    option_among,
    refuse_options,
)
from node_agent.workers.agents.backends.gemini import chats, history, home, screen
from node_agent.workers.agents.history.format import HistoryFormat
from node_agent.workers.agents.menus import MenuStyle
from node_agent.workers.agents.plan import AgentPlan
from node_agent.workers.agents.secrets import Provider
from node_agent.workers.agents.state import State

# Longer than a tick, so that the supervisor has read the turn's reply or error from the transcript.
_SETTLE_SECONDS = 1.5
# With no output for so long, the screen is the one that we have seen.
_STILL_SECONDS = 10


class Driver(Backend):
    menu_style = MenuStyle(
        own_words="Enter a custom value",
        review_page=r"(?m)^ *Review your answers:$",
        text_field=r"(?ms)^> .*^Enter to submit",
        deaf_seconds=0.6,
        retry_after_limit="Keep trying",
    )

    def check(self, spec: SpawnOptions, given: list[str], provider: Provider | None) -> None:
        refuse_options(
            given,
            ["-p", "--prompt", "-i", "--prompt-interactive", "--acp", "--screen-reader", "--"],
            "with which the worker could not be followed",
            "Leave it out, and give the task with --prompt or --prompt-file.",
        )
        refuse_options(
            given,
            ["-r", "--resume", "--session-id", "-w", "--worktree", "-s", "--sandbox"],
            "which would take it out of this worker",
            "Leave it out. `orca-ctl spawn` has its own --resume and --sandbox.",
        )
        if spec.model:
            refuse_options(given, ["-m", "--model"], "and so does the spawn", "Give it once.")
        super().check(spec, given, provider)

    def arguments(self, start: Start) -> list[str]:
        options = start.plan.options
        if start.provider:
            # Gemini CLI fills in from `.env` files whatever is not set, even to nothing.
            for name in (*self.spec.key_variables, *self.spec.provider_variables):
                start.env.setdefault(name, "")
        settings = home.make(start, self.spec)
        added = self.model_arguments(options)
        if options.trust_worktree and not options.sandbox:
            added.append("--skip-trust")
        has_mode = option_among(start.given, "--approval-mode", "-y", "--yolo") or options.sandbox
        if not (has_mode or "defaultApprovalMode" in settings["general"]):
            added.append("--approval-mode=auto_edit")
        if start.plan.conversation:
            added.append(f"--resume={start.plan.conversation}")
        return added

    def catch_up(self, job: Job, state: State) -> None:
        """Notice a dialog, its answer and the end of a turn, none of which the transcript shows."""
        terminal = runners.terminal_of(job)
        quiet = terminal.idle_seconds() or 0
        if state.activity != "working" and min(quiet, state.age()) > _STILL_SECONDS:
            return
        shown = self.screen(terminal)
        is_settled = state.age() > _SETTLE_SECONDS
        if self.shows_dialog(shown):
            self._note_dialog(job, state, shown, is_settled=is_settled)
        elif state.activity == "needs_input" or (is_settled and screen.is_busy(shown)):
            if state.activity != "working":
                state.become("working")
        elif is_settled and quiet > _SETTLE_SECONDS and state.activity == "working":
            state.become("idle")
            state.stalls = 0
        elif state.activity == "idle" and (latest := chats.after(state.transcript)):
            state.conversation, state.transcript = latest.id, latest.transcript  # After /clear.

    def _note_dialog(self, job: Job, state: State, shown: str, *, is_settled: bool) -> None:
        dialog = screens.sections(shown)[-1]
        if not re.match(self.spec.limit_dialog or "", dialog[0].strip()):
            if state.activity != "needs_input":
                state.become("needs_input")
        elif state.activity != "rate_limited" and is_settled:
            said = [line.strip() for line in dialog[:2] if not line.lstrip().startswith("/")]
            failures.record(job, state, "rate_limit", " ".join(said))

    def find_conversation(
        self, plan: AgentPlan, env: Mapping[str, str], started_at: float
    ) -> Conversation | None:
        return chats.find(env[home.USERS_DIRECTORY], plan, started_at)

    def takes_task(self, terminal: Terminal, plan: AgentPlan) -> bool:
        shown = self.screen(terminal)
        if not screen.has_input_box(shown):
            return False
        # It takes a message before it has loaded the conversation, and then sends that alone.
        is_still = (terminal.idle_seconds() or 0) > _STILL_SECONDS
        return not plan.conversation or screen.has_resumed(shown) or is_still

    def can_resume(self, transcript: str) -> bool:
        return history.has_reply(transcript)

    def transcript_parser(self) -> transcript.Parser:
        return history.parse

    def history(self) -> HistoryFormat:
        return history.GeminiHistory()

    def keys(self, state: State) -> Keys:
        return home.KEYS

    def screen(self, terminal: Terminal) -> str:
        return screen.redrawn(terminal.screen())
