"""What a node can offer a worker, asked of every node before one is chosen."""

from msgspec import Struct

from node_agent.protocol.dispatch import Probe, ProbeReport, ProviderRoom
from node_agent.protocol.errors import Code, Exit
from node_agent.protocol.frames import Request

NO_CANDIDATE = Code(
    "NO_CANDIDATE", Exit.PRECONDITION, "`-n auto` found no enabled node that could take the work."
)


class Offer(Struct, kw_only=True):
    # Its `gaps` concern the whole node. A provider's own refusal is in `providers`.
    report: ProbeReport
    # The provider that was named; else each that has a key for the backend; else its own login.
    providers: list[ProviderRoom]
    # How many of the PM's workers hold a slot.
    unfinished: int
    load: float
    has_gpus: bool


class AskOffer(Request[Offer], tag="placement.offer"):
    read_only = True

    probe: Probe
    sessions: list[str]
