"""The workers that one queued spawn stands for: one for each task and each point of `--each`."""

import itertools
import shlex
from collections.abc import Iterator, Mapping, Sequence

from msgspec import Struct, structs

from node_agent.protocol import each, identity
from node_agent.protocol.errors import TOO_LARGE, USAGE
from node_agent.protocol.jobs import check_session
from node_agent.protocol.options import declared
from node_agent.protocol.queue import QueueOptions
from node_agent.protocol.spawn_options import SpawnOptions

# Each has a worktree and a ledger entry, which a job does not.
MAX_WORKERS_AT_ONCE = 1000

# These say when a worker starts, and are no part of the spawn that then starts it.
_SCHEDULING = {
    field.name: field.default for field in declared(QueueOptions) if field.name != "time_limit"
}


class Point(Struct):
    """One worker of a queued spawn."""

    # How its name ends. It is empty if the spawn is not a sweep.
    label: str
    # Its task's name, with `--tasks`.
    task: str | None
    values: dict[str, str]

    def name(self, base: str) -> str:
        """Return its session or its branch, given the spawn's."""
        return f"{base}-{self.label}" if self.label else base

    def spawn_id(self, of_spawn: str) -> str:
        return identity.digest((of_spawn, self.label))[:32] if self.label else of_spawn

    def backend(self, options: SpawnOptions) -> str:
        return self.values.get("backend", options.backend)

    def options(self, options: SpawnOptions, tasks: Mapping[str, str]) -> SpawnOptions:
        """Return the options of the ordinary spawn that starts this worker."""
        values = self.values
        env = {name: each.fill_text(text, values) for name, text in options.remote_env.items()}
        return structs.replace(
            options,
            **_SCHEDULING,
            branch=self.name(options.branch),
            backend=self.backend(options),
            model=values.get("model", options.model) or None,
            prompt=each.fill_text(tasks[self.task] if self.task else options.prompt, values),
            command=options.command and each.fill_command(options.command, values),
            verify_cmds=[each.fill_text(command, values) for command in options.verify_cmds],
            remote_env=each.variables(values) | env,
        )


def points(options: SpawnOptions, tasks: Sequence[str]) -> list[Point]:
    """List the workers in the order in which they start. The last key changes fastest."""
    count = max(len(tasks), 1) * options.point_count()
    if count > MAX_WORKERS_AT_ONCE:
        raise TOO_LARGE(
            f"that makes {count:,} workers; the limit is {MAX_WORKERS_AT_ONCE:,}",
            "Split it into several spawns.",
        )
    names: Sequence[str | None] = tasks or (None,)
    return [point for task in names for point in _points_of(task, options.each)]


def _points_of(task: str | None, lists: dict[str, list[str]]) -> Iterator[Point]:
    for number, chosen in enumerate(itertools.product(*lists.values()), start=1):
        label = "-".join(filter(None, [task, str(number) if lists else None]))
        yield Point(label, task, dict(zip(lists, chosen, strict=True)))


def check(session: str, options: SpawnOptions, found: list[Point]) -> None:
    """Refuse workers that could not be named, and values that could not stay text."""
    check_session(max((point.name(session) for point in found), key=len), new=True)
    if options.command:
        each.check_command(options.command, options.each)
    # A verify command is also shown to the agent, and run without the worker's variables.
    for command in options.verify_cmds:
        for key in each.PLACEHOLDER.findall(command):
            if odd := [value for value in options.each.get(key, []) if shlex.quote(value) != value]:
                raise USAGE(
                    f"{odd[0][:40]!r} cannot take the place of {{{key}}} in a verify command",
                    "Use only letters, digits and @%+=:,./-_ in the values of that key.",
                )
