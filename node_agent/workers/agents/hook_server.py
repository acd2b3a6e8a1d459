"""The supervisor's end of the socket through which an agent's hooks and editor report.

The socket has a directory of its own, which is all that a hook needs to reach. The agent can write
anything to it, so a request is only data: it is bounded, and it names no file that we write.
"""

import os
import socket
import threading
import time
from collections.abc import Callable
from contextlib import suppress

from node_agent.jobs.registry import Job
from node_agent.system.store import durable
from node_agent.workers.agents import hook, hook_events, pending_message, state
from node_agent.workers.agents.plan import PLAN_FILE, AgentPlan
from node_agent.workers.sandbox import confinement

# An event holds a whole prompt or a tool's whole input, escaped as JSON.
MAX_REQUEST_BYTES = 64 << 20
_READ_SECONDS = 30
_PASS_ON_SECONDS = 2
_AFTER_FAILED_ACCEPT_SECONDS = 1


def directory_of(job: Job) -> str:
    """Return the one directory of a job that its agent's hooks write to."""
    plan = job.read(PLAN_FILE, AgentPlan)
    if plan and plan.workspace.sandbox_id:
        # Not where we delete files while the worker's processes may still be swapping in links.
        return confinement.hooks_dir(plan.workspace.sandbox_id, job.id)
    # Under the private directory, so that whichever release ends the job removes it.
    return f"{job.private_dir}/hooks"


class HookServer:
    def __init__(self, job: Job, on_question: Callable[[], None] = lambda: None) -> None:
        """Start listening. Requests wait until `serve`."""
        self._job = job
        self._on_question = on_question
        # Clear from a question's hook until `on_question` has returned.
        self._question_is_passed_on = threading.Event()
        self._question_is_passed_on.set()
        self.directory = directory_of(job)
        durable.make_directories(self.directory)
        self._listener = socket.socket(socket.AF_UNIX)
        previous = os.open(".", os.O_RDONLY)
        try:
            os.chdir(self.directory)  # As in `hook`, the whole path may be too long an address.
            self._listener.bind(hook.SOCKET)
        finally:
            os.fchdir(previous)
            os.close(previous)
        self._listener.listen()
        self._thread = threading.Thread(target=self._accept, daemon=True)

    def serve(self) -> None:
        """Answer requests in the background from now on. Calling it again does nothing."""
        if self._thread.ident is None:
            self._thread.start()

    def _accept(self) -> None:
        while True:
            try:
                connection, _ = self._listener.accept()
                # A thread for each, since a tool that is held back must not hold up the editor.
                threading.Thread(target=self._answer, args=(connection,), daemon=True).start()
            except (OSError, RuntimeError):  # No descriptor or thread is free just now.
                time.sleep(_AFTER_FAILED_ACCEPT_SECONDS)

    def _answer(self, connection: socket.socket) -> None:
        # A malformed request, a busy lock or a full disk loses this request and no other.
        with suppress(Exception), connection:
            try:
                connection.settimeout(_READ_SECONDS)
                with connection.makefile("rb") as stream:
                    request = stream.read(MAX_REQUEST_BYTES + 1)
                if len(request) <= MAX_REQUEST_BYTES and (reply := self._reply_to(request)):
                    connection.sendall(reply)
                is_asking = (
                    request.startswith(hook.EVENT)
                    and state.read(self._job).activity == "needs_input"
                )
                if is_asking:
                    self._question_is_passed_on.clear()
            finally:
                # Closing would not end the reply if the supervisor has forked meanwhile.
                connection.shutdown(socket.SHUT_WR)
            if is_asking:  # After the reply, so that the dialog does not wait for this.
                self._on_question()
                self._question_is_passed_on.set()

    def _reply_to(self, request: bytes) -> bytes:
        header, _, body = request.partition(b"\n")
        kind, _, argument = header.partition(b" ")
        if kind == hook.EVENT:
            # Or this event could end a question that nobody has seen yet.
            if not self._question_is_passed_on.wait(_PASS_ON_SECONDS):
                self._question_is_passed_on.set()
            hook_events.record(self._job, body, int(argument))
        elif kind == hook.WRITTEN:
            pending_message.mark_written(self._job)
        elif kind == hook.EDIT:
            if (message := pending_message.take(self._job, body)) is not None:
                return hook.REPLACE + message
            if pending_message.was_just_offered(self._job):
                return hook.LEAVE
        return b""
