"""Runs one command on all of `-n a,b,c` at once, and reports each node's result separately."""

import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TypeVar

from msgspec import Struct, structs

from controller import config
from controller.cli import output
from controller.cli.common import Cli
from controller.cli.live_line import LiveLine
from controller.client.base import Client
from controller.link.fan import Fan
from node_agent.protocol.errors import OrcaError
from node_agent.system import failures

C = TypeVar("C", bound=Client)
R = TypeVar("R", bound=Struct)


class Several:
    def __init__(self, cli: Cli) -> None:
        self.names = cli.node_names() or []
        for name in self.names:  # A bad name must not leave the command done on only some.
            config.entry(name)
        self._cli = cli
        self._pending = list(self.names)
        self._line = LiveLine(sys.stderr)
        self._lock = threading.RLock()

    def run(self, kind: type[C], work: Callable[[C], R], show: Callable[[str, R], int]) -> int:
        """Run `work` on every node, and return the highest exit code.

        `show` prints one node's reply and returns its exit code.
        """
        fields, codes = {}, {}
        with self.printing():
            fan = Fan(self.names, lambda name: self._work(kind, name, work))
        try:
            for name, outcome in fan:
                with self.printing():
                    self._pending.remove(name)
                    if isinstance(outcome, OrcaError):
                        output.note(f"{name}: {failures.as_text(outcome)}")
                        codes[name] = outcome.exit_code
                        fields[name] = {"error": failures.as_fields(outcome)}
                    else:
                        codes[name], fields[name] = show(name, outcome), structs.asdict(outcome)
        finally:
            self._line.clear()
        self._cli.show({"nodes": [{"node": name, **fields[name]} for name in self.names]}, "")
        if failed := [f"{name} ({codes[name]})" for name in self.names if codes[name]]:
            output.note(f"{len(failed)} of {len(codes)} nodes failed: {', '.join(failed)}")
        return max(codes.values())

    @contextmanager
    def printing(self) -> Iterator[None]:
        """Keep other nodes' output, and the line of progress, out of the way."""
        with self._lock:
            self._line.clear()
            yield
            if self._pending:
                done = f"{len(self.names) - len(self._pending)} of {len(self.names)} nodes done"
                self._line.draw(f"{done}; waiting for {', '.join(self._pending)}")

    def _work(self, kind: type[C], name: str, work: Callable[[C], R]) -> R:
        with self._cli.open(kind, node=name, notify=self._note) as client:
            return work(client)

    def _note(self, text: str) -> None:
        with self.printing():
            output.note(text)
