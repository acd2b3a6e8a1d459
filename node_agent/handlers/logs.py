"""A job's output: its tail, its errors, its screen, and each line as it comes."""

import time
from contextlib import closing

import msgspec

from node_agent.jobs import lookup
from node_agent.jobs.log import reading
from node_agent.jobs.log.stream import Stream
from node_agent.jobs.writers import LogWriter, writer_named
from node_agent.protocol.frames import Event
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
from node_agent.system.store import cluster
from node_agent.system.store.text import printable

_POLL_SECONDS = 0.1
_JUDGE_SECONDS = 0.5


def tail(request: Tail, context: Context) -> LogTail:
    if cluster.name():
        from node_agent.handlers import slurm_logs

        if empty := slurm_logs.empty_tail(request.session):
            return empty
    writer = writer_named(request.session, context.settings)
    state = writer.look().state
    lines, source, truncated = reading.tail_page(writer.log_path, request.lines)
    return LogTail(request.session, state, writer.log_path, lines, source, truncated)


def errors(request: Errors, context: Context) -> LogEvents:
    writer = writer_named(request.session, context.settings)
    state = writer.look().state
    events, truncated = reading.events_page(writer.log_path, request.limit)
    return LogEvents(request.session, state, writer.log_path, events, truncated)


def screen(request: Screen, context: Context) -> LogTail:
    from node_agent.jobs import runners
    from node_agent.workers.agents.secrets import without_keys

    job = lookup.require_ours(request.session, context.settings)
    lines = printable(without_keys(job, runners.terminal_of(job).screen())).splitlines()
    return LogTail(job.session, "running", job.record.log_path, lines, "screen", False)


def follow(request: Follow, context: Context) -> LogEnd:
    position = request.position
    writer = _writer_to_follow(request.session, position.job_id if position else None, context)
    with closing(Stream(writer.log_path, request.only_errors)) as stream:
        if position is None:
            stream.start_before_last(request.lines)
        elif not stream.resume(position.places):
            context.peer.note("the log was removed or moved away, so lines may be missing here")
        return _send_until_ended(writer, stream, context.peer)


def _writer_to_follow(session: str, job_id: str | None, context: Context) -> LogWriter:
    if not cluster.name():
        return writer_named(session, context.settings, job_id)
    from node_agent.handlers import slurm_logs

    if job_id is None:
        slurm_logs.await_log(session, context)
    return slurm_logs.across_requeues(writer_named(session, context.settings, job_id), context)


def _send_until_ended(writer: LogWriter, stream: Stream, peer: Peer) -> LogEnd:
    def send(lines: list[str]) -> None:
        update = LogLines(lines, stream.unfinished, Position(writer.job_id, stream.places()))
        peer.send(Event(msgspec.Raw(msgspec.msgpack.encode(update))))

    # Even a silent job gives the controller a position to come back to.
    send([])
    while (now := writer.look()).may_write:
        judge_at = time.monotonic() + _JUDGE_SECONDS
        while time.monotonic() < judge_at:
            shown = stream.unfinished
            lines = stream.read()
            if lines is not None or stream.unfinished != shown:
                send(lines or [])
            peer.receive(_POLL_SECONDS if lines is None else 0)
    for lines in stream.rest():
        send(lines)
    return LogEnd(now.state, now.exit_code)
