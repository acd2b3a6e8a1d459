"""Where a job or worker works: its directory and its port."""

from typing import Annotated

from msgspec import Meta, Struct

from node_agent.protocol.frames import Request

InSession = Annotated[
    str | None, Meta(description="A worker or job: paths start at its worktree or workdir.")
]


class Workplace(Struct):
    session: str
    # A worker's worktree, or a job's working directory.
    directory: str
    port: int | None
    hostname: str
    # Set for a Slurm job, whose port is not on `hostname`.
    compute_node: str | None = None


class FindWorkplace(Request[Workplace], tag="workplaces.find"):
    read_only = True

    session: str
