"""What one call costs: a whole orca-ctl command, and a call on a held channel."""

import os

from benchmarks import peers

_DELAY_SECONDS = 0.05
_HELD_CALLS = 200


def run(bench):
    bench.node.write("notes.txt", "a line of text\n" * 20)
    _whole_commands(bench)
    _held_channel(bench)
    _over_a_slow_link(bench)


def _read(bench, node):
    return lambda: bench.pm.ctl("read", "-n", node.name, "notes.txt")


def _whole_commands(bench):
    node, cat = bench.node, "cat notes.txt"
    patch = "*** Begin Patch\n*** Update File: train.py\n-lr = 1\n+lr = 2\n*** End Patch\n"
    times = bench.measure(
        rounds=41,
        prepare=lambda: node.write("project/train.py", "lr = 1\n"),
        read=_read(bench, node),
        patch=lambda: bench.pm.ctl("patch", "-n", node.name, "--workdir", "project", input=patch),
        clush=peers.clush(bench, [node], cat),
        ssh=peers.plain_ssh(bench, node, cat),
    )
    bench.ratio("read / clush cat", times["read"], times["clush"], at_most=0.8)
    bench.ratio("patch / clush cat", times["patch"], times["clush"], at_most=1.2)
    bench.ratio("read / ssh cat", times["read"], times["ssh"])
    times = bench.measure(
        rounds=7,
        read=_read(bench, node),
        Fabric=peers.fabric(bench, node, cat),
        Ansible=peers.ansible(bench, node, cat),
    )
    for peer in ("Fabric", "Ansible"):
        bench.ratio(f"read / {peer} cat", times["read"], times[peer])


def _held_channel(bench):
    """Mitogen is only asked for a size, while we read and hash the file."""
    node = bench.node
    echo = bench.pm.start(*bench.ssh(), "cat", bufsize=0)

    def bounce():
        echo.stdin.write(b".")
        echo.stdout.read(1)

    def many(call):
        return lambda: [call() for _ in range(_HELD_CALLS)]

    with peers.mitogen(bench, node) as context, bench.pm.client(node.name) as client:
        times = bench.measure(
            read=many(lambda: client.read("notes.txt")),
            mitogen=many(lambda: context.call(os.path.getsize, "notes.txt")),
            echo=many(bounce),
        )
    each = {name: seconds / _HELD_CALLS for name, seconds in times.items()}
    bench.ratio("held read / Mitogen getsize", each["read"], each["mitogen"], at_most=0.8)
    bench.ratio("held read / raw echo", each["read"], each["echo"])


def _over_a_slow_link(bench):
    """sshd takes no input until the command runs, so a request in a frame costs a third trip."""
    node = bench.sandbox.add_node("far", relay=True)
    node.write("notes.txt", "a line of text\n" * 20)
    node.relay.delay = _DELAY_SECONDS
    contenders = {"read": _read(bench, node), "clush": peers.clush(bench, [node], "cat notes.txt")}
    times = bench.measure(rounds=11, **contenders)
    bench.ratio("50 ms each way: read / clush cat", times["read"], times["clush"])
    for name, contender in contenders.items():
        node.relay.reset_counts()
        contender()
        bench.figure(f"50 ms each way: round trips of {name}", node.relay.round_trips)
