"""The installed server, spoken to directly."""

import os
import random
import resource
import sys

import msgspec
import pytest

from controller.archive import sources
from node_agent.protocol.frames import Call, Data, Failure, Hello, NodeSettings, Reply, Welcome
from node_agent.protocol.link import READY_MARKER, Link, encode

HELLO = encode(Hello(NodeSettings()))


class Server:
    def __init__(self, machine, **options):
        start = machine.home / ".local/share/orca-fleet/start"
        self.process = machine.start("sh", start, sources.build_id(), "serve", **options)
        self.link = Link(os.dup(self.process.stdout.fileno()), os.dup(self.process.stdin.fileno()))
        self.process.stdin.close()
        self.link.skip_to(READY_MARKER, 60)
        assert self.link.receive(60) == Welcome(sources.build_id())

    def call(self, request):
        self.link.send(Call(msgspec.Raw(msgspec.msgpack.encode(request))))
        return self.link.receive(60)

    def ending(self):
        self.link.close()
        return self.process.wait(60), self.process.stderr.read()


def test_a_bad_request_is_refused_and_the_channel_goes_on(local):
    local.write("f", "content")
    server = Server(local)
    server.link.write(HELLO)
    for request, complaint in [
        ({"op": "files.read", "path": "f", "dry_run": True}, "unknown field `dry_run`"),
        ({"op": "files.read"}, "missing required field `path`"),
        ({"op": "files.read", "path": 7}, "Expected `str`"),
        ({"op": "files.read", "path": "f", "max_bytes": 1 << 40}, "<= 1048576"),
        ({"op": "files.nothing"}, "no operation"),
        ({"op": "files.Context"}, "no operation"),
        ({"op": "__init__.find"}, "no operation"),
        ({"op": "../os.system"}, "no operation"),
        ([1, 2], "not valid"),
    ]:
        failure = server.call(request)
        assert (failure.code, failure.exit_code) == ("BAD_REQUEST", 64)
        assert complaint in failure.message
    server.link.send(Data(b"the rest of a refused upload"))
    assert isinstance(server.call({"op": "files.read", "path": "f"}), Reply)
    assert server.ending() == (0, b"")


@pytest.mark.parametrize(
    "garbage",
    [
        b"GET / HTTP/1.1\r\n\r\n",
        b"\0\0\0\x10" + random.Random(1).randbytes(16),
        bytes(encode(Call(msgspec.Raw(b"\x80")))),
        bytes(HELLO + encode(Welcome("out of turn"))),
    ],
    ids=["text", "noise", "call before hello", "out of turn"],
)
def test_garbage_gets_one_failure_and_exit_64(local, garbage):
    server = Server(local)
    server.link.write(garbage)
    failure = server.link.receive(60)
    assert isinstance(failure, Failure)
    assert failure.code == "BAD_REQUEST"
    assert server.ending() == (64, b"")


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces RLIMIT_AS")
@pytest.mark.parametrize(
    "claim",
    [b"\xff\xff\xff\xff", b"\0\0\0\x15\x82\xa4type\xa4Data\xa4data\xc6\xff\xff\xff\xff"],
    ids=["header", "field"],
)
def test_a_claim_of_four_gigabytes_is_refused_within_200_megabytes(local, claim):
    server = Server(
        local, preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_AS, [200 << 20] * 2)
    )
    server.link.write(HELLO + claim)
    assert server.link.receive(60).code == "BAD_REQUEST"
    assert server.ending() == (64, b"")
