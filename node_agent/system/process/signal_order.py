"""The order in which a job's processes are told to stop.

A program that handles the signal may be saving a checkpoint. It needs its data workers, and dies
at its next print if the `tee` behind it has gone. So those are signalled only once it has exited.
"""

import signal

from msgspec import Struct

from node_agent.system.process.process_traits import Traits, traits_of
from node_agent.system.process.processes import Pin, Process


class SignalOrder(Struct):
    """Who is still to be signalled. Every list has the oldest process first."""

    number: int = signal.SIGTERM
    # Whether the programs, and all that is not held back, have had the signal.
    has_begun: bool = False
    # Those that handle the signal, other than shells and workers.
    programs: list[Pin] = []
    # Held back until the programs have exited.
    helpers: list[Pin] = []
    # Held back until all else has exited: they pass on the programs' output.
    readers: list[Pin] = []


def plan(order: SignalOrder, owned: list[Process]) -> list[tuple[Pin, int]]:
    """Fill in `order` from a job's processes, and return the signals to send at once."""
    family = _Family(owned, order.number)
    readers = family.output_readers()
    programs = [p for p in owned if family.is_program(p) and p not in readers]
    wrappers = {ancestor for program in programs for ancestor in family.ancestors(program)}
    printed_to = {pipe for program in programs for pipe in family.traits[program].prints_to}

    def is_held_back(process: Process) -> bool:
        traits = family.traits[process]
        if process in programs:
            return False
        if traits.ignores_signal and order.number != signal.SIGTERM and not traits.is_shell:
            return True
        if process in wrappers:
            # Ending a wrapper keeps it from starting its next step, but must not break a pipe.
            return bool(traits.reads & printed_to) or family.is_worker(process)
        if traits.is_shell:
            return any(ancestor in programs for ancestor in family.ancestors(process))
        return bool(programs)

    helpers = {p for p in owned if p not in readers and is_held_back(p)}
    order.programs = [p.pin for p in programs]
    order.helpers = [p.pin for p in owned if p in helpers]
    order.readers = [p.pin for p in owned if p in readers]
    return [
        (process.pin, number)
        for process in owned
        if process not in helpers and process not in readers
        for number in _signals_for(family.traits[process], order.number)
    ]


def _signals_for(traits: Traits, number: int) -> list[int]:
    # A shell outlives INT and QUIT if its command handles them, and would run the next command.
    carries_on = number in (signal.SIGINT, signal.SIGQUIT) or traits.ignores_signal
    return (
        [*dict.fromkeys([number, signal.SIGTERM])] if traits.is_shell and carries_on else [number]
    )


class _Family:
    def __init__(self, owned: list[Process], number: int) -> None:
        self._by_pid = {process.pid: process for process in owned}
        self.traits = {process: traits_of(process, number) for process in owned}

    def ancestors(self, process: Process) -> list[Process]:
        found: list[Process] = []
        while (parent := self._by_pid.get(process.parent)) and parent not in found:
            found.append(process := parent)
        return found

    def is_worker(self, process: Process) -> bool:
        """Return whether it works for a program that handles the signal.

        It may have inherited the handler, which then says nothing about the process itself.
        """
        for parent in self.ancestors(process):
            if not self.traits[process].is_worker or self.traits[parent].is_shell:
                return False
            if self.traits[parent].handles_signal:
                return True
            process = parent
        return False

    def is_program(self, process: Process) -> bool:
        traits = self.traits[process]
        return traits.handles_signal and not traits.is_shell and not self.is_worker(process)

    def output_readers(self) -> set[Process]:
        """Return the later stages of each pipeline in which a process handles the signal."""
        readers: set[Process] = set()
        writers = [process for process, traits in self.traits.items() if traits.handles_signal]
        while writers:
            writer = writers.pop()
            upstream = {writer, *self.ancestors(writer)}
            for process, traits in self.traits.items():
                is_new = process not in readers and process not in upstream
                if is_new and traits.reads & self.traits[writer].prints_to:
                    readers.add(process)
                    writers.append(process)
        return readers
