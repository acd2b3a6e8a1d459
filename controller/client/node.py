"""The public client, which has the methods of every area."""

from controller.client.agents import AgentClient
from controller.client.delivery import DeliveryClient
from controller.client.doctor import DoctorClient
from controller.client.files import FileClient
from controller.client.forwarding import ForwardClient
from controller.client.jobs import JobClient
from controller.client.landing import LandingClient
from controller.client.patches import PatchClient
from controller.client.review import ReviewClient
from controller.client.run import RunClient
from controller.client.waiting import WaitClient
from controller.client.workers import WorkerClient


class Node(
    LandingClient,
    AgentClient,
    DeliveryClient,
    DoctorClient,
    FileClient,
    ForwardClient,
    JobClient,
    PatchClient,
    ReviewClient,
    RunClient,
    WaitClient,
    WorkerClient,
):
    """One machine: `local`, a configured name or an ssh alias.

    Every method returns a typed reply, or raises `OrcaError` with a stable `code`.
    """
