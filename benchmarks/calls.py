"""What one call costs: a whole orca-ctl command, and a call on a held channel."""

import os

from benchmarks import peers

_DELAY_SECONDS = 0.05
_HELD_CALLS = 200
_CAT = "cat notes.txt"
NOTES = "a line of text\n" * 20
PATCH = "*** Begin Patch\n*** Update File: train.py\n-lr = 1\n+lr = 2\n*** End Patch\n"


def run(bench):
    bench.node.write("notes.txt", NOTES)
    _whole_commands(bench)
    _slower_rivals(bench)
    _held_channel(bench)
    _over_a_slow_link(bench)


def _read(bench, node):
    return lambda: bench.pm.ctl("read", "-n", node.name, "notes.txt")


def _whole_commands(bench):
    pm, node = bench.pm, bench.node
    times = bench.measure(
        rounds=25,
        prepare=lambda: node.write("project/train.py", "lr = 1\n"),
        read=_read(bench, node),
        patch=lambda: pm.ctl("patch", "-n", node.name, "--workdir", "project", input=PATCH),
        run=lambda: pm.ctl("run", "-n", node.name, "--", "true"),
        clush=peers.clush(bench, [node], _CAT),
        ssh=peers.plain_ssh(bench, node, _CAT),
        python=peers.bare_python(bench, node),
    )
    for name, what, at_most in (
        ("read", "A whole `read`", 0.55),
        ("patch", "A whole `patch`", 0.6),
        ("run", "A whole `run true`", 0.6),
    ):
        bench.ratio(f"{what}, against `clush cat`", times[name], times["clush"], at_most=at_most)
    bench.ratio("`run true`, against a minimal Python client", times["run"], times["python"])
    bench.ratio("`read`, against `ssh cat`", times["read"], times["ssh"])


def _slower_rivals(bench):
    times = bench.measure(
        rounds=3,
        read=_read(bench, bench.node),
        Fabric=peers.fabric(bench, bench.node, _CAT),
        Ansible=peers.ansible(bench, bench.node, _CAT),
    )
    for peer in ("Fabric", "Ansible"):
        bench.ratio(f"`read`, against {peer}", times["read"], times[peer])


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
            rounds=15,
            read=many(lambda: client.read("notes.txt")),
            mitogen=many(lambda: context.call(os.path.getsize, "notes.txt")),
            echo=many(bounce),
        )
    each = {name: seconds / _HELD_CALLS for name, seconds in times.items()}
    bench.ratio("A held `read`, against Mitogen", each["read"], each["mitogen"], at_most=0.55)
    bench.ratio("Its floor: one byte echoed by `cat`", each["echo"], each["mitogen"])


def _over_a_slow_link(bench):
    """sshd takes no input until the command runs, so a request in a frame costs a third trip."""
    node = bench.sandbox.add_node("far", relay=True)
    node.write("notes.txt", NOTES)
    node.relay.delay = _DELAY_SECONDS
    asked_on_stdin = [*bench.ssh(node), 'read path; cat "$path"']
    times = bench.measure(
        rounds=7,
        read=_read(bench, node),
        clush=peers.clush(bench, [node], _CAT),
        floor=lambda: bench.pm.run(*asked_on_stdin, input="notes.txt\n"),
    )
    what = "`read` with 50 ms of delay each way, against `clush cat`"
    bench.ratio(what, times["read"], times["clush"], at_most=0.8)
    bench.ratio("Its floor: plain ssh, given the path on stdin", times["floor"], times["clush"])
    node.relay.reset_counts()
    _read(bench, node)()
    bench.figure("Round trips of a `read`", node.relay.round_trips, at_most=3)
