"""Having a compute node answer one request: `srun` starts a server there, as ssh does here."""

import os
import subprocess
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from typing import TypeVar, cast, get_args

import msgspec

from node_agent.protocol.errors import REPLY_LOST, TOOL_FAILED, OrcaError
from node_agent.protocol.frames import Call, Data, Event, Failure, Hello, Note, Reply, Request
from node_agent.protocol.link import READY_MARKER, SILENCE_SECONDS, Link, LinkError
from node_agent.system.context import Context
from node_agent.system.process import programs
from node_agent.system.store import build

R = TypeVar("R")

_POLL_SECONDS = 1
_EXIT_SECONDS = 10


class _StepEndedError(Exception):
    """srun's link broke. Unlike LinkError, this does not mean that the controller has gone."""


def call(request: Request[R], srun: Sequence[str], env: Mapping[str, str], context: Context) -> R:
    """Return the reply of a server that the command `srun` starts. It may first wait in Slurm."""
    # Otherwise Slurm holds output back until a line is complete.
    argv = [*srun, "--unbuffered", *build.entry_argv("serve")]
    was_sent = False
    with open(programs.scratch_file(), "rb") as errors:
        try:
            with _started(argv, env, errors.fileno()) as (link, output):
                _await_server(link, output, context)
                was_sent = True
                return _exchange(request, link, output, context)
        except _StepEndedError:
            errors.seek(0)
            said = errors.read()[-2000:].decode(errors="replace").strip() or "srun ended"
    if was_sent and not request.read_only:
        raise REPLY_LOST(
            f"the compute node may or may not have acted: {said}",
            "Repeat the same command: it takes effect only once.",
        )
    raise TOOL_FAILED(f"the compute node did not answer: {said}", "See: orca-ctl status")


@contextmanager
def _started(argv: list[str], env: Mapping[str, str], stderr: int) -> Iterator[tuple[Link, int]]:
    """Yield the link to srun, and the descriptor on which its output arrives."""
    (output, their_output), (their_input, our_input) = os.pipe(), os.pipe()
    link = Link(output, our_input)
    try:
        srun = subprocess.Popen(
            argv, stdin=their_input, stdout=their_output, stderr=stderr, env=env, cwd="/"
        )
    finally:
        os.close(their_input)
        os.close(their_output)
    draining = os.dup(output)  # Or srun would die of SIGPIPE before the server had tidied up.
    try:
        yield link, output
    finally:
        link.close()  # The server undoes what it was doing, and exits.
        for end in (None, srun.terminate, srun.kill):
            if end and srun.poll() is None:
                end()
            with suppress(subprocess.TimeoutExpired):
                srun.wait(_EXIT_SECONDS)
        os.close(draining)


def _await_server(link: Link, output: int, context: Context) -> None:
    import select

    while not select.select([output], [], [], 0)[0]:
        context.peer.receive(_POLL_SECONDS, [output])
    with _on_step():
        link.skip_to(READY_MARKER, SILENCE_SECONDS)
        link.receive(SILENCE_SECONDS)  # Its greeting names our own build.


def _exchange(request: Request[R], link: Link, output: int, context: Context) -> R:
    with _on_step():
        link.send(Hello(context.settings))
        link.begin_call()
        link.send(Call(msgspec.Raw(msgspec.msgpack.encode(request))))
    while True:
        with _on_step():
            frame = link.receive(0)
        if frame is None:
            context.peer.receive(_POLL_SECONDS, [output])
        elif isinstance(frame, Note | Data | Event):
            context.peer.send(frame)
        elif isinstance(frame, Failure):
            raise OrcaError(frame.code, frame.exit_code, frame.message, frame.hint, frame.details)
        elif isinstance(frame, Reply):
            (kind,) = get_args(type(request).__orig_bases__[0])  # type: ignore[attr-defined]
            return cast(R, msgspec.msgpack.decode(frame.body, type=kind))


@contextmanager
def _on_step() -> Iterator[None]:
    try:
        yield
    except LinkError as error:
        raise _StepEndedError from error
