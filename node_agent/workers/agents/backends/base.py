"""What a backend must say about its program. The defaults are those of one without hooks."""

import re
import shlex
from collections.abc import Callable, Mapping, Sequence
from typing import Literal

from msgspec import Struct

from node_agent.jobs.registry import Job
from node_agent.protocol.agents import BACKEND_MISSING, AgentSpec
from node_agent.protocol.errors import USAGE
from node_agent.workers.agents import screens, transcript
from node_agent.workers.agents.plan import Plan
from node_agent.workers.agents.scripts import HOOK_SCRIPT
from node_agent.workers.agents.secrets import Provider
from node_agent.workers.agents.state import State

# A dialog's keys are listed at its foot. The same words further up are the agent's own talk.
_FOOT_LINES = 3


class Keys(Struct):
    """The keystrokes, in tmux's names, that open an agent's editor and submit its input box."""

    open_editor: tuple[str, ...] = ("C-g",)
    submit: tuple[str, ...] = ("Enter",)


class Conversation(Struct):
    id: str
    transcript: str
    agent_pid: int | None = None


class Start(Struct):
    """What a backend is given when the supervisor is about to start its program."""

    job: Job
    plan: Plan
    provider: Provider | None
    # The program's environment, which the backend may change.
    env: dict[str, str]
    # The words of the user's `--command` after the program, which come before the backend's.
    given: list[str]
    # Runs the user's command with --help, and returns what it prints.
    read_help: Callable[[], str]

    def hook(self, event: str) -> str:
        """The shell command that reports `event`, given as JSON on its standard input."""
        return f"exec {shlex.quote(self.job.path(HOOK_SCRIPT))} {event}"

    @property
    def pointer(self) -> str:
        """A first message that is short enough for an argument, and gives nothing away in `ps`."""
        directory = self.plan.workspace.context_dir
        return f"Do the task in {directory}/TASK.md. First read {directory}/INSTRUCTIONS.md."


class Backend:
    executable = ""
    install_hint = "Install it on the node, where a login shell or `shell_init` finds it."
    missing = BACKEND_MISSING

    # Such a program reports events shaped like Claude Code's, and opens $VISUAL on Ctrl+G.
    has_hooks = False
    # It takes its task from its command line, answers once and exits.
    is_one_shot = False
    # How it gets its first message: typed once its screen is ready; on standard input, with keys
    # read from the terminal; from a file that an argument names, once past its start-up screens;
    # or from the files that its variables name.
    task_from: Literal["keyboard", "stdin", "argument", "files"] = "keyboard"
    # The longest message that it accepts, in characters. A longer one is handed over as a file.
    longest_message: int | None = None
    # Matches the foot of a screen that waits for a choice.
    dialog = r"enter (to )?(confirm|continue|select)|esc (to )?(cancel|close|exit|back)|y/n\W*\Z"
    # Matches a screen that offers what to do about a rate limit, and that Escape closes.
    limit_dialog = r"(?!)"

    def check(self, spec: AgentSpec, given: list[str], provider: Provider | None) -> None:
        """Refuse what could not work, before anything is made."""

    def arguments(self, start: Start) -> list[str]:
        """Write any files that the program needs, and return the arguments to add."""
        return []

    def catch_up(self, job: Job, state: State) -> None:
        """Bring `state` up to date with what no hook reports. It is called every second."""

    def find_conversation(
        self, plan: Plan, env: Mapping[str, str], started_at: float
    ) -> Conversation | None:
        """Find the worker's conversation with no help from hooks, which may be turned off."""
        return None

    def transcript_parser(self) -> transcript.Parser:
        return lambda _entry, _at: []

    def keys(self, state: State) -> Keys:
        return Keys()

    def shows_dialog(self, screen: str) -> bool:
        foot = screens.sections(screen)[-1][-_FOOT_LINES:]
        return re.search(self.dialog, "\n".join(foot), re.IGNORECASE) is not None


def option_among(given: Sequence[str], *options: str) -> str | None:
    """The first of `options` that the user's command holds, with or without `=value`."""
    return next((name for word in given if (name := word.partition("=")[0]) in options), None)


def refuse_options(given: Sequence[str], options: Sequence[str], why: str, hint: str) -> None:
    if found := option_among(given, *options):
        raise USAGE(f"--command holds {found}, {why}", hint)


def model_option(spec: AgentSpec) -> list[str]:
    return [f"--model={spec.model}"] if spec.model else []
