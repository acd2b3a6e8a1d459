"""Reaching a job's or worker's port from the PM."""

from __future__ import annotations

import os
from typing import TYPE_CHECKING

from controller.client.base import Client
from node_agent.protocol.errors import USAGE
from node_agent.protocol.workplaces import FindWorkplace

if TYPE_CHECKING:
    from controller.link.forwarding import Forward


class ForwardClient(Client):
    def forward(self, session: str, port: int | None = None) -> Forward:
        """Open a session's `$ORCA_PORT`, or another `port` of its node, on this machine's loopback.

        The result has the `url`. It stays open until you close it, as a `with` block does, or
        until this process ends.
        """
        from controller.link.forwarding import Forward

        if port is not None and not 0 < port < 65536:
            raise USAGE(f"{port} is not a port", "Use a number from 1 to 65535.")
        place = self._call(FindWorkplace(session))
        remote_port = port or place.port
        if not remote_port:
            raise USAGE(
                f"{session} was started without an $ORCA_PORT",
                f"Name the port: orca-ctl forward {session} PORT",
            )
        if place.compute_node:  # On the login node, that port could be anybody's.
            raise USAGE(
                f"{session} is a Slurm job on {place.compute_node}, which forward cannot reach",
                "If it listens on that node's network address, try: ssh -N -L "
                f"{remote_port}:{place.compute_node}:{remote_port} "
                f"{self._connection.endpoint.alias or 'localhost'}",
            )
        # If ssh leads back to this machine, the same number would take the job's own port.
        is_here = place.hostname == os.uname().nodename
        endpoint = self._connection.endpoint
        return Forward(endpoint, place.session, remote_port, self._notify, renumber=is_here)
