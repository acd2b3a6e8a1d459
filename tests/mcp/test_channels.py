"""Long calls, cancelling, and the server's care of its channels."""

import json

import psutil

from tests.support.waiting import wait_until

GPU1 = {"host": "gpu1"}
CLIENT = {"name": "test", "version": "1"}
LINGER = "sleep 600 & echo $! > pid.new; mv pid.new pid; wait"


def lingering_process(node):
    wait_until((node.home / "pid").exists)
    return psutil.Process(int((node.home / "pid").read_text()))


def is_gone(process):
    try:
        return not process.is_running() or process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def servers(sandbox):
    found = (process.as_dict(["pid", "cmdline"]) for process in sandbox.processes())
    return {process["pid"] for process in found if (process["cmdline"] or [""])[-1] == "serve"}


def test_a_long_call_blocks_no_other_reports_progress_and_dies_when_cancelled(node, session):
    progress = []
    call = session.start("orca_run", progress.append, **GPU1, command=LINGER, timeout_seconds=600)
    process = lingering_process(node)
    assert session.call("orca_run", **GPU1, command="echo meanwhile")["stdout"] == "meanwhile\n"
    wait_until(lambda: progress, "a progress notification")
    assert not call.done() and not is_gone(process)

    call.cancel()

    wait_until(lambda: is_gone(process), "the remote command to end", timeout=30)
    for _ in range(2):  # Whichever client the pool hands out, it is not still cancelled.
        session.call("orca_ls", **GPU1, path="~")


def test_an_idle_channel_is_reused_and_a_cut_one_replaced(sandbox, pm, node, session):
    session.call("orca_ls", **GPU1, path="~")
    first = servers(sandbox)
    session.call("orca_run", **GPU1, command="true")
    assert servers(sandbox) == first != set()

    node.stop_sshd()
    down = session.fail("orca_ls", **GPU1, path="~")["error"]
    assert down["code"] == "REMOTE_NODE_UNREACHABLE"
    node.start_sshd()
    session.call("orca_run", **GPU1, command="true")

    pm.configure("gpu1", shell_init="export GREETING=edited")
    assert session.call("orca_run", **GPU1, command="echo $GREETING")["stdout"] == "edited\n"


def test_the_end_of_input_ends_the_server_and_its_commands(pm, node):
    server = pm.start("orca-ctl", "mcp")
    hello = {"protocolVersion": "2025-06-18", "capabilities": {}}
    run = {"name": "orca_run", "arguments": {**GPU1, "command": LINGER}}
    for message in (
        {"id": 1, "method": "initialize", "params": {**hello, "clientInfo": CLIENT}},
        {"method": "notifications/initialized"},
        {"id": 2, "method": "tools/call", "params": run},
    ):
        server.stdin.write(json.dumps({"jsonrpc": "2.0", **message}).encode() + b"\n")
        server.stdin.flush()
    process = lingering_process(node)
    server.stdin.close()
    assert server.wait(30) == 0
    wait_until(lambda: is_gone(process), "the remote command to end", timeout=30)
