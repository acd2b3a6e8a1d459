"""Running `notify_command` for each event that is marked for it, oldest first.

An event counts as sent only once the command has succeeded, so a crash may repeat one message
but loses none.
"""

import os
import re
import time
from collections.abc import Iterator
from contextlib import suppress

import msgspec

from node_agent.events import masking, notify_process, places
from node_agent.events.journal import Journal
from node_agent.events.lines import Line
from node_agent.events.reading import Reader
from node_agent.protocol.errors import TOOL_FAILED, OrcaError
from node_agent.protocol.events import FleetEvent, Position, timestamp
from node_agent.protocol.frames import NodeSettings
from node_agent.system import failures
from node_agent.system.process import login, programs
from node_agent.system.store import durable, paths
from node_agent.workers.agents import secrets

COMMAND_SECONDS = 30
RETRY_PAUSES = (2, 10, 30)
_SENDING_LOCK = "sending.lock"
_WAIT_FOR_SENDER_SECONDS = 200
# What follows the host in a webhook's address is its password.
_URL_PATH = r"://[^\s/\"']+(/[^\s\"']+)"


class Deliveries(durable.Record, kw_only=True):
    """How far sending has got, and how it last went."""

    epoch: str = ""
    number: int = 0
    sent_at: str | None = None
    # Since the last success: when and how the command last failed, and how many were given up.
    failed_at: str | None = None
    failure: str | None = None
    given_up: int = 0

    def note_try(self, failure: str | None) -> None:
        self.failure, now = failure, timestamp(time.time())
        if failure:
            self.failed_at = now
        else:
            self.sent_at, self.failed_at, self.given_up = now, None, 0


def run(directory: str, lock_fd: int) -> None:
    """Send until nothing is left. `lock_fd` holds the lock that keeps a second process away."""
    journal = Journal(directory)
    os.set_inheritable(lock_fd, False)
    try:
        _send_pending(journal)
    except Exception as error:  # A full disk, perhaps. A successor would only send it again.
        failures.explain(error)
        return
    os.close(lock_fd)
    # An event may have come just now, when its writer could not get the lock.
    resume(journal)


def resume(journal: Journal) -> None:
    """Start the process if events are left to send, as after a reboot."""
    with suppress(OrcaError, OSError):
        if next(pending(journal), None):
            notify_process.start(journal)


def finish(journal: Journal) -> None:
    """Return once nothing is left to send. Call it where no process may outlive the caller."""
    with suppress(OrcaError, OSError):
        if next(pending(journal), None):
            _send_pending(journal)


def read_deliveries(journal: Journal) -> Deliveries:
    return durable.read_if_intact(_path(journal), Deliveries) or Deliveries()


def pending(journal: Journal) -> Iterator[tuple[Line, Position]]:
    done = read_deliveries(journal)
    reader = Reader(journal, Position(done.epoch, done.number) if done.epoch else None)
    for line in reader.read():
        if line.must_send and reader.position:
            yield line, Position(reader.position.epoch, line.number)


def send_test(command: str, settings: NodeSettings) -> None:
    """Run the command once on a made-up event. Store how that went, and raise if it failed."""
    now, message = timestamp(time.time()), "notify_command works"
    event = FleetEvent(time=now, node=settings.name, kind="test", message=message, notable=True)
    failure = _try_command(command, event, settings)
    for journal in places.everywhere():
        # A sender that holds the lock is about to store a later result.
        with suppress(OrcaError, OSError), journal.locked(_SENDING_LOCK, 0):
            done = read_deliveries(journal)
            done.note_try(failure)
            _store(journal, done)
        resume(journal)
    if failure:
        raise TOOL_FAILED(f"the test failed: {failure}")


def _send_pending(journal: Journal) -> None:
    with journal.locked(_SENDING_LOCK, _WAIT_FOR_SENDER_SECONDS):
        while waiting := list(pending(journal)):
            for line, position in waiting:
                done = _send_with_retries(journal, line)
                done.epoch, done.number = position.epoch, position.number
                _store(journal, done)


def _send_with_retries(journal: Journal, line: Line) -> Deliveries:
    assert line.event is not None
    done = read_deliveries(journal)
    for pause in (*RETRY_PAUSES, None):
        try:
            # Read for each try, so that a corrected or removed command takes effect at once.
            settings = notify_process.settings_for(journal)
            if (command := notify_process.command_in(settings)) is None:
                return done
            done.note_try(_try_command(command, line.event.as_reply(settings.name), settings))
        except OrcaError as error:  # The config cannot be read.
            done.note_try(error.message)
        if done.failure is None:
            return done
        if pause:
            _store(journal, done)
            time.sleep(pause)
    done.given_up += 1
    return done


def _try_command(command: str, event: FleetEvent, settings: NodeSettings) -> str | None:
    """Return why the command failed, or None if it succeeded."""
    try:
        _run_command(command, event, settings)
    except (OrcaError, OSError) as error:
        return masking.one_line(failures.explain(error).message)
    return None


def _run_command(command: str, event: FleetEvent, settings: NodeSettings) -> None:
    """Run it as a job would be run. The event is only ever its input and a variable's value."""
    env = login.environment(settings.shell_init)
    told = env | notify_process.OWN_TAG | event.variables()
    with login.bash(command, paths.home()) as (argv, fd):
        try:
            ended = programs.run(
                argv,
                timeout=COMMAND_SECONDS,
                env=told,
                stdin=msgspec.json.encode(event) + b"\n",
                pass_fds=[fd],
            )
        except OrcaError:
            raise TOOL_FAILED(f"it did not finish within {COMMAND_SECONDS} s") from None
    if ended.exit_code:
        said = (ended.stderr or ended.stdout).decode(errors="replace").strip().rpartition("\n")[2]
        keys = [*secrets.keys_in(env), *secrets.keys_in_text(command), *re.findall(_URL_PATH, said)]
        reason = masking.one_line(said, keys=keys)
        raise TOOL_FAILED(": ".join(filter(None, [f"exit code {ended.exit_code}", reason])))


def _store(journal: Journal, done: Deliveries) -> None:
    durable.write_json(_path(journal), done, make_parents=False)


def _path(journal: Journal) -> str:
    return f"{journal.directory}/notified.json"
