"""The events of a node's journal, and reading them."""

import time
from typing import Literal

from msgspec import Struct

from node_agent.protocol.frames import Request
from node_agent.protocol.jobs import Need

Kind = Literal[
    "queued",
    "started",
    # A worker has gone back to work, after a question, a follow-up or a fix round.
    "working",
    "checking",
    "needs_you",
    "done",
    "verified",
    "failed",
    "stopped",
    "dismissed",
    "landed",
    "cleaned_up",
    # These have no session. After `gap` and `node_up`, only `status` has the node's whole state.
    "gap",
    "node_down",
    "node_up",
    "test",
]


class FleetEvent(Struct, kw_only=True):
    """One change to a job, worker or sweep, or to the link with a node."""

    # In UTC, by the node's clock.
    time: str
    node: str
    kind: Kind
    session: str | None = None
    job_id: str | None = None
    # One short line that is safe to print.
    message: str = ""
    # As `status` had it at that moment.
    needs_you: Need | None = None
    exit_code: int | None = None
    # For `answer --question`.
    question_id: str | None = None
    # The sweep that it is a point of.
    sweep: str | None = None
    # It is worth a message: it needs you, failed or finished, and no summary stands for it.
    notable: bool = False
    # Where to resume in order to get every later event, on all nodes.
    cursor: str = ""

    def summary(self) -> str:
        """Return the event as one line, such as `train on gpu1: failed: exit code 1`."""
        subject = f"{self.session} on {self.node}" if self.session else self.node
        return ": ".join(filter(None, [subject, self.kind.replace("_", " "), self.message]))

    def variables(self) -> dict[str, str]:
        """Return what `notify_command` and `--exec` find in their environment."""
        return {
            "ORCA_EVENT_SUMMARY": self.summary(),
            "ORCA_EVENT_KIND": self.kind,
            "ORCA_EVENT_NODE": self.node,
            "ORCA_EVENT_SESSION": self.session or "",
        }


class Position(Struct, frozen=True):
    """How far one journal has been read. `epoch` changes if the journal is ever made anew."""

    epoch: str
    number: int


class Page(Struct):
    """Consecutive events of one journal, each with the position just after it.

    There is no position if the journal could not be made, or for a gap that could not be written.
    """

    journal: str
    events: list[tuple[FleetEvent, Position | None]]
    end: Position | None


class ReadEvents(Request[None], tag="events.read", kw_only=True):
    """Send pages of events: at least one for each journal, and with `follow` more as they come."""

    read_only = True

    # By journal. One that is not listed is read from `seconds_ago`, or else from its beginning.
    after: dict[str, Position] = {}
    seconds_ago: float | None = None
    follow: bool = False

    def deadline_seconds(self) -> float:
        return float("inf") if self.follow else 120


class NoteLanding(Request[None], tag="events.note_landing"):
    """Record that the PM's `branch` has a worker's commits, up to `tip`."""

    job_id: str
    tip: str
    branch: str


def timestamp(epoch: float) -> str:
    """Return a time as events give it. Such strings sort in the order of their times."""
    seconds, milliseconds = divmod(int(epoch * 1000), 1000)
    return time.strftime(f"%Y-%m-%dT%H:%M:%S.{milliseconds:03}Z", time.gmtime(seconds))
