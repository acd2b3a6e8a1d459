"""Starting a job's supervisor in a tmux session."""

import time
from contextlib import suppress

from node_agent.jobs import handshake, records, registry
from node_agent.jobs.registry import Job
from node_agent.protocol.errors import TOOL_FAILED, OrcaError
from node_agent.protocol.frames import NodeSettings
from node_agent.protocol.jobs import (
    SESSION_IN_USE,
)
from node_agent.system.process import processes
from node_agent.system.store import build
from node_agent.system.tools.tmux import DuplicateSessionError, Tmux


def start_supervisor(job: Job, tmux: Tmux) -> bool:
    """Start the supervisor in tmux, and return whether it reported on the job's start.

    A tmux.conf can crash its server, hang it, or end the pane. Then a server with no config is
    used, which is safe because only one supervisor can ever start the job.
    """
    try:
        reported = _await_report(job, _open_session(job, tmux))
        if job.has(records.SUPERVISOR) or not job.has(records.SPEC):
            return reported
    except OrcaError as error:
        if not TOOL_FAILED.matches(error):
            raise
    return _await_report(job, _open_session(job, tmux.fallback()))


def start_in_own_server(job: Job, settings: NodeSettings, socket_name: str) -> bool:
    """Like `start_supervisor`, in a new server that reads no config and serves no other job."""
    return _await_report(job, _open_session(job, Tmux(settings.tmux).fallback(socket_name)))


def end_own_server(settings: NodeSettings, socket_name: str) -> None:
    Tmux(settings.tmux).fallback(socket_name).run(["kill-server"])


def _await_report(job: Job, pid: int) -> bool:
    supervisor = processes.pin_of(pid)
    began = time.monotonic()
    while not (reported := handshake.start_is_reported(job)) and processes.is_alive(supervisor):
        if (waited := time.monotonic() - began) >= handshake.START_SECONDS:
            break
        time.sleep(min(max(waited / 25, 0.003), 0.1))  # A slow login is not worth a busy wait.
    return reported


def _open_session(job: Job, tmux: Tmux) -> int:
    argv = [*build.entry_argv("supervise"), job.path(records.SPEC)]
    with suppress(DuplicateSessionError):
        return tmux.start(job.session, job.id, argv)
    name = job.session
    earlier = {other.id for other in registry.named(job.session)} - {job.id}
    for pane in tmux.panes():
        if pane.session == job.session and pane.job_id in earlier:
            # An ended job's session lingers if someone has opened a window of their own in it.
            with suppress(OrcaError):
                tmux.run(["rename-session", "-t", pane.session_id, pane.job_id])
        elif pane.session == job.session and earlier and not pane.job_id:
            # tmux-resurrect restores a session without its tag. With no proof, we leave it alone.
            name = job.id
    try:
        return tmux.start(name, job.id, argv)
    except DuplicateSessionError:
        raise SESSION_IN_USE(
            f"a tmux session named {job.session} is there already, and is not ours",
            "Choose another name.",
        ) from None
