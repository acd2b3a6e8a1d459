"""Each job's own TCP port, which it is told in `$ORCA_PORT`."""

import zlib
from collections.abc import Mapping
from itertools import chain

from node_agent.jobs import registry
from node_agent.jobs.registry import Job
from node_agent.protocol.errors import OS_ERROR
from node_agent.system.store import durable, host

VARIABLE = "ORCA_PORT"
_FILE = "port.json"
# Below the ports that Linux and macOS give to outgoing connections, which could take ours.
_PORTS = range(20000, 30000)


class PortRecord(durable.Record):
    port: int


def assign(job: Job, env: Mapping[str, str]) -> None:
    """Give the job a port, or record the one that `env` sets. Hold the admission lock."""
    chosen = env.get(VARIABLE, "")
    port = int(chosen) if chosen.isdecimal() and len(chosen) <= 5 else _free_port(job.session)
    durable.write_json(job.path(_FILE), PortRecord(port), sync=False)


def of(job: Job) -> int | None:
    """Return the job's port. A job that release 0.1 started has none."""
    record = job.try_read(_FILE, PortRecord)
    return record.port if record else None


def variables(job: Job) -> dict[str, str]:
    port = of(job)
    return {VARIABLE: str(port)} if port else {}


def _free_port(session: str) -> int:
    # A name always starts at the same port, so that a rerun or a resume keeps its address.
    start = zlib.crc32(f"{host.state_dir()}/{session}".encode(errors="replace")) % len(_PORTS)
    # A job need not have opened its port yet.
    promised = set(map(of, registry.unfinished()))
    for port in chain(_PORTS[start:], _PORTS[:start]):
        if port not in promised and _can_bind(port):
            return port
    raise OS_ERROR(f"no port from {_PORTS[0]} to {_PORTS[-1]} is free", "Set --env ORCA_PORT=N.")


def _can_bind(port: int) -> bool:
    import socket

    # On macOS, a listener on one of these addresses does not keep us from binding the other.
    for address in ("127.0.0.1", ""):
        with socket.socket() as probe:
            # As servers do, so that the closed connections of an earlier run do not count.
            probe.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
            try:
                probe.bind((address, port))
            except OSError:
                return False
    return True
