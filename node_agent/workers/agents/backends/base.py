"""Running a backend as its `BackendSpec` says. A driver module extends this with hooks."""

import os
import re
import shlex
from collections.abc import Callable, Mapping, Sequence

from msgspec import Struct

from node_agent.jobs.registry import Job
from node_agent.jobs.runners.base import Terminal
from node_agent.protocol.backends import BackendSpec
from node_agent.protocol.errors import BAD_CONFIG, USAGE
from node_agent.protocol.spawn_options import SpawnOptions
from node_agent.workers.agents import screens, transcript
from node_agent.workers.agents.history.format import HistoryFormat
from node_agent.workers.agents.menus import MenuStyle
from node_agent.workers.agents.plan import AgentPlan
from node_agent.workers.agents.scripts import HOOK_SCRIPT
from node_agent.workers.agents.secrets import Provider
from node_agent.workers.agents.state import State

# A dialog's keys are listed at its foot. The same words further up are the agent's own talk.
_FOOT_LINES = 3


class Keys(Struct):
    """The keystrokes, in tmux's names, that open an agent's editor and submit its input box."""

    open_editor: tuple[str, ...] = ("C-g",)
    submit: tuple[str, ...] = ("Enter",)
    # Moves the cursor to the end of the box, if the editor leaves it elsewhere.
    to_end: tuple[str, ...] = ()


class Conversation(Struct):
    id: str
    transcript: str
    agent_pid: int | None = None


class Start(Struct):
    """What a backend is given when the supervisor is about to start its program."""

    job: Job
    plan: AgentPlan
    provider: Provider | None
    # The program's environment, which the backend may change.
    env: dict[str, str]
    # The words of the user's `--command` after the program, which come before the backend's.
    given: list[str]
    # Runs the user's command with --help, and returns what it prints.
    read_help: Callable[[], str]

    def hook(self, event: str) -> str:
        """Return the shell command that reports `event`, given as JSON on its standard input."""
        return f"exec {shlex.quote(self.job.path(HOOK_SCRIPT))} {event}"

    @property
    def pointer(self) -> str:
        """A first message that is short enough for an argument, and gives nothing away in `ps`."""
        directory = self.plan.workspace.context_dir
        return f"Do the task in {directory}/TASK.md. First read {directory}/INSTRUCTIONS.md."


class Backend:
    # It takes its task from its command line, answers once and exits.
    is_one_shot = False
    menu_style = MenuStyle()

    def __init__(self, spec: BackendSpec) -> None:
        self.spec = spec

    @property
    def reports_activity(self) -> bool:
        """Whether hooks or a transcript tell us of its turns and of the messages that it takes."""
        return self.spec.driver is not None

    def check(self, spec: SpawnOptions, given: list[str], provider: Provider | None) -> None:
        """Refuse what could not work, before anything is made."""
        name = self.spec.name
        if not (self.spec.programs or (spec.command or "").strip()):
            raise USAGE(f"the {name} backend runs a command, and none was given", "Add --command.")
        if spec.model and self.spec.model_option is None:
            raise USAGE(f"--model cannot be passed to {name}", "Choose it in its own settings.")
        if provider and self.spec.key_variables and not self.spec.has_key_in(provider.env):
            raise BAD_CONFIG(
                f"{provider.path} has no key for {name}",
                f"Set one of these in its env: {', '.join(self.spec.key_variables)}.",
            )

    def arguments(self, start: Start) -> list[str]:
        """Write any files that the program needs, and return the arguments to add."""
        pointer = [start.pointer] if self.spec.task_from == "argument" else []
        return [*self.model_arguments(start.plan.options), *self.spec.arguments, *pointer]

    def model_arguments(self, spec: SpawnOptions) -> list[str]:
        return [f"{self.spec.model_option}={spec.model}"] if spec.model else []

    def sandbox_copy(self, path: str, data: bytes, *, own_login: bool) -> bytes | None:
        """Return what a sandbox gets of one of the user's files, or None for nothing."""
        return data

    def login_variables(self, env: Mapping[str, str]) -> list[str]:
        """Return the secrets in `env` that its own login needs, besides its `key_variables`."""
        return []

    def login_expiry(self, data: bytes) -> float | None:
        """Return when the login in one of its `login_paths` expires, if that file tells."""
        return None

    def catch_up(self, job: Job, state: State) -> None:
        """Bring `state` up to date with what no hook reports. It is called every second."""

    def find_conversation(
        self, plan: AgentPlan, env: Mapping[str, str], started_at: float
    ) -> Conversation | None:
        """Find the worker's conversation with no help from hooks, which may be turned off."""
        return None

    def can_resume(self, transcript: str) -> bool:
        """Return whether the agent can go on with the conversation that has this transcript."""
        return os.path.isfile(transcript)

    def transcript_parser(self) -> transcript.Parser:
        return lambda _entry, _at: []

    def history(self) -> HistoryFormat | None:
        """Return the reader of its transcripts, for `transcript`, `usage` and the current step."""
        return None

    def keys(self, state: State) -> Keys:
        return Keys()

    def screen(self, terminal: Terminal) -> str:
        """Return the agent's screen, in the layout that `screens` and `menus` read."""
        return terminal.screen() if self.spec.driver else screens.unframed(terminal.screen())

    def takes_task(self, terminal: Terminal, plan: AgentPlan) -> bool:
        """Return whether the agent has started far enough for its task to be typed."""
        return screens.is_drawn(terminal.screen())

    def shows_dialog(self, screen: str) -> bool:
        if self.spec.dialog is None:
            return False
        foot = screens.sections(screen)[-1][-_FOOT_LINES:]
        return re.search(self.spec.dialog, "\n".join(foot), re.IGNORECASE) is not None


def option_among(given: Sequence[str], *options: str) -> str | None:
    """Return the first of `options` that the user's command holds, with or without `=value`."""
    return next((name for word in given if (name := word.partition("=")[0]) in options), None)


def refuse_options(given: Sequence[str], options: Sequence[str], why: str, hint: str) -> None:
    if found := option_among(given, *options):
        raise USAGE(f"--command holds {found}, {why}", hint)
