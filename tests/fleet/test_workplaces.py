"""`--in SESSION`, `$ORCA_PORT` and `forward`."""

import json
import socket
from contextlib import suppress

import pytest

from controller import OrcaError
from tests.support.waiting import wait_until
from tests.support.workers import Site

# It answers each connection once the client has half closed it, and then closes it.
ECHO_SERVER = """
import os, socket
server = socket.create_server(("127.0.0.1", int(os.environ["ORCA_PORT"])))
open("listening", "w").close()
while True:
    with server.accept()[0] as client:
        client.sendall(client.makefile("rb").read())
"""


def echo(port, data):
    with socket.create_connection(("127.0.0.1", port), timeout=60) as connection:
        connection.sendall(data)
        connection.shutdown(socket.SHUT_WR)
        with connection.makefile("rb") as reply:
            return reply.read()


def test_commands_work_in_a_workers_worktree_with_its_port(local, local_client, project):
    site = Site(local, local, project)
    (project / ".orca-fleet.toml").write_text('setup = "echo $ORCA_PORT > at-setup"\n')
    site.call(local_client, "fix", command="mkdir sub; echo port $ORCA_PORT > sub/told; sleep 600")
    worker = local_client.status("fix").jobs[0]
    wait_until(lambda: local_client.grep("port", ".", in_session="fix").matches, "the worker")

    assert local.ctl("read", "--in", "fix", "sub/told", "--all").stdout == f"port {worker.port}\n"
    assert local_client.read("at-setup", in_session="fix").content == f"{worker.port}\n"
    for path in ([], ["./sub/"], ["sub/told"]):
        found = local.ctl("grep", "--in", "fix", "^port", *path).stdout
        assert found == f"sub/told:1:port {worker.port}\n"
    with pytest.raises(OrcaError, match="takes no glob"):
        local_client.ls(in_session="f*")
    assert "sub" in [entry.path for entry in local_client.ls(in_session="fix").entries]
    ran = local.ctl("run", "--in", "fix", "--workdir", "sub", "--", "pwd; echo $ORCA_PORT")
    assert ran.stdout.split() == [f"{worker.workdir}/sub", str(worker.port)]
    with local_client.forward("fix") as direct:
        assert direct.url == f"http://127.0.0.1:{worker.port}"

    local_client.cleanup("fix", force_with_reason="done", local_project=str(project))
    with pytest.raises(OrcaError, match="is gone"):
        local_client.run("true", in_session="fix")


def test_a_name_keeps_its_port_unless_that_is_taken(local_client):
    def port_of_a_run():
        local_client.launch("web", "true")
        return local_client.wait("web").jobs[0].job.port

    first = port_of_a_run()
    assert port_of_a_run() == first
    with socket.create_server(("127.0.0.1", first)):
        assert port_of_a_run() != first
    # This job has the port, although it has not opened it.
    holder = local_client.launch("holder", "sleep 600", env={"ORCA_PORT": str(first)}).job
    assert holder.port == first != port_of_a_run()


def test_a_forward_carries_bytes_through_ssh_and_leaves_no_listener(pm, node, client):
    job = client.launch("web", ["python3", "-c", ECHO_SERVER]).job
    wait_until((node.home / "listening").exists, "the server to listen")

    forwarding = pm.start("orca-ctl", "forward", "web", "--json")
    opened = json.loads(forwarding.stdout.readline())
    assert opened["remote_port"] == job.port != opened["port"]
    data = bytes(range(256)) * 8192
    assert echo(opened["port"], data) == data
    forwarding.kill()
    forwarding.wait()
    socket.create_server(("127.0.0.1", opened["port"])).close()

    warnings = []
    client._connection.notify = warnings.append
    with client.forward("web") as forward:
        assert echo(forward.port, b"hello") == b"hello"
        client.stop("web")
        with suppress(OSError):
            echo(forward.port, b"")
        wait_until(lambda: any("nothing listens" in line for line in warnings), "a warning")
    socket.create_server(("127.0.0.1", forward.port)).close()
