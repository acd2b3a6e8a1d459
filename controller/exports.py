"""The public names of the package: the two clients, their exception, and their replies."""

from controller.client.node import Node
from controller.client.review import Usage
from controller.fleet.events import EventStream
from controller.fleet.fleet import Fleet
from controller.fleet.locate import Location
from controller.fleet.placement import Placed
from controller.fleet.results import Results
from controller.fleet.survey import FleetStatus, NodeView
from controller.link.forwarding import Forward
from controller.nodes.provision import Provisioned
from controller.workers.collect import Collected
from node_agent.protocol.agents import Sent
from node_agent.protocol.answers import Answered
from node_agent.protocol.delivery import Cleanup
from node_agent.protocol.dispatch import LeaseList, ProbeReport, Spawned
from node_agent.protocol.doctor import Finding
from node_agent.protocol.errors import Exit, OrcaError
from node_agent.protocol.events import FleetEvent
from node_agent.protocol.files import GrepResult, Listing, ReadResult
from node_agent.protocol.jobs import Gpu, JobStatus, Launched, Stopped
from node_agent.protocol.landing import Landing, Landings
from node_agent.protocol.logs import LogEnd, LogEvents, LogLines, LogTail
from node_agent.protocol.metrics import Scores
from node_agent.protocol.patch import History, PatchResult, RollbackResult
from node_agent.protocol.provision import Setting
from node_agent.protocol.retry import Retried
from node_agent.protocol.review import Diff, Transcript
from node_agent.protocol.run import Ran
from node_agent.protocol.sessions import SessionFailure
from node_agent.protocol.status import Machine, NodeStatus
from node_agent.protocol.transfer import CopyProgress, CopyResult
from node_agent.protocol.wait import Waited, WaitResult
from node_agent.protocol.workers import WorkerStatus

__all__ = [
    "Answered",
    "Cleanup",
    "Collected",
    "CopyProgress",
    "CopyResult",
    "Diff",
    "EventStream",
    "Exit",
    "Finding",
    "Fleet",
    "FleetEvent",
    "FleetStatus",
    "Forward",
    "Gpu",
    "GrepResult",
    "History",
    "JobStatus",
    "Landing",
    "Landings",
    "Launched",
    "LeaseList",
    "Listing",
    "Location",
    "LogEnd",
    "LogEvents",
    "LogLines",
    "LogTail",
    "Machine",
    "Node",
    "NodeStatus",
    "NodeView",
    "OrcaError",
    "PatchResult",
    "Placed",
    "ProbeReport",
    "Provisioned",
    "Ran",
    "ReadResult",
    "Results",
    "Retried",
    "RollbackResult",
    "Scores",
    "Sent",
    "SessionFailure",
    "Setting",
    "Spawned",
    "Stopped",
    "Transcript",
    "Usage",
    "WaitResult",
    "Waited",
    "WorkerStatus",
]
