"""A job's output: its tail, its errors, its screen, and each line as it comes."""

import time
from contextlib import closing

import msgspec

from node_agent.jobs import registry, state
from node_agent.jobs.log import reading
from node_agent.jobs.log.stream import Stream
from node_agent.jobs.registry import Job
from node_agent.protocol.frames import Event
from node_agent.protocol.jobs import NO_SUCH_SESSION
from node_agent.protocol.logs import (
    Errors,
    Follow,
    LogEnd,
    LogEvents,
    LogLines,
    LogTail,
    Position,
    Screen,
    Tail,
)
from node_agent.system.context import Context, Peer
from node_agent.system.text import printable

_POLL_SECONDS = 0.1
_JUDGE_SECONDS = 0.5


def tail(request: Tail, context: Context) -> LogTail:
    job = registry.require(request.session)
    verdict, path = state.judge(job), job.record.log_path
    lines, source, truncated = reading.tail_page(path, request.lines)
    return LogTail(job.session, verdict.state, path, lines, source, truncated)


def errors(request: Errors, context: Context) -> LogEvents:
    job = registry.require(request.session)
    verdict, path = state.judge(job), job.record.log_path
    events, truncated = reading.events_page(path, request.limit)
    return LogEvents(job.session, verdict.state, path, events, truncated)


def screen(request: Screen, context: Context) -> LogTail:
    from node_agent.jobs.terminal import Terminal

    job = registry.require(request.session)
    lines = printable(Terminal(job).screen()).splitlines()
    return LogTail(job.session, state.judge(job).state, job.record.log_path, lines, "screen", False)


def follow(request: Follow, context: Context) -> LogEnd:
    position = request.position
    job = _same_job(request.session, position) if position else registry.require(request.session)
    with closing(Stream(job.record.log_path, request.only_errors)) as stream:
        if position is None:
            stream.start_before_last(request.lines)
        elif not stream.resume(position.places):
            context.peer.note("the log was removed or moved away, so lines may be missing here")
        return _send_until_ended(job, stream, context.peer)


def _same_job(session: str, position: Position) -> Job:
    for job in registry.named(session):
        if job.id == position.job_id:
            return job
    raise NO_SUCH_SESSION(f"the job {position.job_id} is no longer on record")


def _send_until_ended(job: Job, stream: Stream, peer: Peer) -> LogEnd:
    def send(lines: list[str]) -> None:
        update = LogLines(lines, stream.unfinished, Position(job.id, stream.places()))
        peer.send(Event(msgspec.Raw(msgspec.msgpack.encode(update))))

    # Even a silent job gives the controller a position to come back to.
    send([])
    while (verdict := state.judge(job)).is_live and not verdict.abandoned:
        judge_at = time.monotonic() + _JUDGE_SECONDS
        while time.monotonic() < judge_at:
            shown = stream.unfinished
            lines = stream.read()
            if lines is not None or stream.unfinished != shown:
                send(lines or [])
            peer.receive(_POLL_SECONDS if lines is None else 0)
    for lines in stream.rest():
        send(lines)
    return LogEnd(verdict.state, verdict.exit_code)
