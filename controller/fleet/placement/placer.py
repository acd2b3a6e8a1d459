"""What placing a worker and placing a job have in common."""

from collections.abc import Callable, Iterable, Sequence
from contextlib import AbstractContextManager, ExitStack
from typing import Generic, TypeVar

from msgspec import Struct

from controller import config
from controller.client.base import Client
from controller.fleet.placement import Placed
from controller.link.connection import Notify
from controller.link.fan import Connect, Fan
from controller.state import outages
from node_agent.protocol.errors import UNREACHABLE, Exit, OrcaError
from node_agent.protocol.placement import NO_CANDIDATE
from node_agent.system.store import locks, paths

C = TypeVar("C", bound=Client)
R = TypeVar("R")

# The lock's holder may be cloning a repository, or running its set-up command.
_PLACING_SECONDS = 3600

# After these, whatever the node, nothing was started and another node may be tried.
_REFUSALS = (
    Exit.FULL,
    Exit.PM_FULL,
    Exit.PRECONDITION,
    Exit.USAGE,
    Exit.REFUSED,
    Exit.UNREACHABLE,
)


class Choice(Struct):
    node: str
    because: str
    provider: str | None = None


class Placer(Generic[C]):
    """Carries out one placement, with one connection to each node for asking and starting."""

    def __init__(
        self, connect: Connect[C], notify: Notify | None, among: Sequence[str] | None
    ) -> None:
        self.among = among
        self._connect = connect
        self.say: Notify = notify or (lambda _text: None)
        self._clients: dict[str, C] = {}
        self._open = ExitStack()
        self._missed: set[str] = set()
        self._refusals: list[OrcaError] = []

    def __enter__(self) -> "Placer[C]":
        return self

    def __exit__(self, *_exception: object) -> None:
        self._open.close()

    def client(self, node: str) -> C:
        if node not in self._clients:
            self._clients[node] = self._open.enter_context(self._connect(node))
        return self._clients[node]

    def ask_all(self, nodes: Iterable[str], ask: Callable[[C], R]) -> dict[str, R]:
        """Start a new round: ask all `nodes`, and return the answers of those that gave one."""
        self._refusals = []
        names = [name for name in nodes if not self._is_left_out(name)]
        clients = {name: self.client(name) for name in names}
        outcomes = dict(Fan(names, lambda name: ask(clients[name])))
        answers = {}
        for name in names:
            outcome = outcomes[name]
            if isinstance(outcome, OrcaError):
                self.note_failure(name, outcome)
                self.pass_over(name, outcome)
            else:
                answers[name] = outcome
        return answers

    def pass_over(self, node: str, why: OrcaError) -> None:
        """Record why `node` was not used."""
        message = why.message if node in why.message else f"{node}: {why.message}"
        self._refusals.append(OrcaError(why.code, why.exit_code, message, why.hint))

    def start_on_first(
        self, choices: Iterable[Choice], start: Callable[[Choice], R], final: Iterable[str]
    ) -> Placed[R]:
        """Try each choice in turn. An error whose code is `final` would be the same anywhere."""
        for choice in choices:
            try:
                reply = start(choice)
            except OrcaError as error:
                if error.exit_code not in _REFUSALS or error.code in final:
                    raise
                self.note_failure(choice.node, error)
                self.pass_over(choice.node, error)
                continue
            for refusal in self._refusals:
                self.say(f"passed over: {refusal.message}")
            because = f"chose {choice.node}: {choice.because}"
            self.say(because)
            return Placed(reply, because)
        raise self._no_node_error()

    def note_failure(self, node: str, error: OrcaError) -> None:
        if UNREACHABLE.matches(error) and node not in self._missed:
            self._missed.add(node)
            if outages.note_miss(node) == outages.LIMIT:
                self.say(f"warning: {_left_out(node)}")

    def _is_left_out(self, node: str) -> bool:
        if outages.misses(node) < outages.LIMIT:
            return False
        self.pass_over(node, UNREACHABLE(_left_out(node), f"Run: orca-ctl doctor -n {node}"))
        return True

    def _no_node_error(self) -> OrcaError:
        """Explain why no node took the work. Exit 65, which allows a fallback, if none answered."""
        if not self._refusals:
            return NO_CANDIDATE(
                "-n auto found no enabled node that allows this work",
                "Add one with `orca-ctl provision -n NODE`, or see: orca-ctl config get",
            )
        order = {code: place for place, code in enumerate(_REFUSALS)}
        first = min(self._refusals, key=lambda error: order.get(error.exit_code, len(order)))
        if first.exit_code not in order:  # Only asking failed, which started nothing.
            first = UNREACHABLE(first.message, "Run: orca-ctl doctor")
        reasons = "; ".join(dict.fromkeys(error.message for error in self._refusals))
        return OrcaError(first.code, first.exit_code, f"no node took it: {reasons}", first.hint)


def name_lock(session: str) -> AbstractContextManager[None]:
    """Lock a session's name during placement, so that two commands cannot choose two nodes."""
    path = f"{paths.pm_state_dir()}/placements/{session}.lock"
    return locks.locked(path, _PLACING_SECONDS, temporary=True)


def enabled_nodes(among: Sequence[str] | None) -> list[str]:
    """Return the nodes that `auto` may choose: those given, or else the configured ones."""
    entries = config.nodes() if among is None else {name: config.entry(name) for name in among}
    return [name for name, entry in entries.items() if entry.enabled]


def _left_out(node: str) -> str:
    return (
        f"{node} was unreachable {outages.LIMIT} times in a row, so -n auto leaves it out "
        f"until it answers any command, such as: orca-ctl status -n {node}"
    )
