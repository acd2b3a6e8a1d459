"""Reading a worker's conversation, at its usual size and at ten times that."""

import json
from contextlib import ExitStack

from benchmarks import resources
from benchmarks.harness import LINEAR
from tests.support import repositories
from tests.support.workers import Site

_USUAL_TURNS = 1000


def run(bench):
    usual = _USUAL_TURNS // 10 if bench.quick else _USUAL_TURNS
    turns = {"usual": usual, "tenfold": 10 * usual}
    nodes = {name: _worker_with(bench, name, count) for name, count in turns.items()}
    sizes = f"{turns['tenfold']:,} turns against {usual:,}"
    with ExitStack() as stack:
        clients = {name: stack.enter_context(bench.pm.client(name)) for name in turns}
        assert len(_whole(clients["usual"])) == 3 * usual
        for what, call, at_most in (
            ("The whole transcript", _whole, LINEAR),
            ("Its last message", lambda client: client.transcript(client.name, last=True), 2),
            ("`usage`", lambda client: client.usage(client.name), LINEAR),
        ):
            times = bench.measure(
                rounds=5, **{name: lambda c=c, call=call: call(c) for name, c in clients.items()}
            )
            bench.ratio(f"{what}, {sizes}", times["tenfold"], times["usual"], at_most=at_most)
        small, large = (
            max(map(resources.peak_bytes, resources.processes(bench, node, "serve")))
            for node in nodes.values()
        )
    bench.memory_ratio(f"The server's peak memory, {sizes}", large, small, at_most=LINEAR)


def _whole(client):
    page = client.transcript(client.name)
    entries = page.entries
    while page.next_cursor:
        page = client.transcript(client.name, cursor=page.next_cursor)
        entries += page.entries
    return entries


def _worker_with(bench, name, turns):
    """A node and an ended worker of that name. We write its transcript, as Claude Code would."""
    node = bench.sandbox.add_node(name)
    node.add_program("claude", "exit 0")
    site = Site(bench.pm, node, repositories.make_project(bench.sandbox, name))
    with bench.pm.client(name) as client:
        site.call(client, name, backend="claude-code", command=None)
        client.wait(name)
    records = (record for number in range(turns) for record in _turn(number))
    path = node.write("transcript.jsonl", "".join(f"{json.dumps(one)}\n" for one in records))
    state = site.jobs()[0] / "agent.json"
    state.write_text(json.dumps(json.loads(state.read_text()) | {"transcript": str(path)}))
    return node


def _turn(number):
    """A remark, a tool call and 4 kB of its output."""
    call = {"type": "tool_use", "id": f"call{number}", "name": "Bash", "input": {"command": "ls"}}
    output = {"type": "tool_result", "tool_use_id": call["id"], "content": "train.py\n" * 450}
    said = {
        "id": f"msg_{number}",
        "model": "m",
        "content": [{"type": "text", "text": "I will list the files. " * 10}, call],
        "usage": {"input_tokens": 3, "output_tokens": 2},
    }
    for kind, message in (("assistant", said), ("user", {"content": [output]})):
        yield {"type": kind, "timestamp": "2026-01-01T10:00:00.000Z", "message": message}
