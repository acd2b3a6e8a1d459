"""The frame reader, on plain pipes."""

import os
import random
import threading

import msgspec
import pytest

from node_agent.protocol import link as link_module
from node_agent.protocol.errors import OrcaError
from node_agent.protocol.frames import Call, Data, Failure, Note, Ping, Reply, Welcome
from node_agent.protocol.link import MAX_FRAME_BYTES, GarbledError, Link, LinkError, encode
from tests.support.capped import capped


class Wire:
    """A link, and the other ends of its pipes."""

    def __init__(self):
        read_fd, self._feed = os.pipe()
        self.drain, write_fd = os.pipe()
        self.link = Link(read_fd, write_fd)

    def feed(self, data):
        os.write(self._feed, data)

    def hang_up(self):
        if self._feed is not None:
            os.close(self._feed)
            self._feed = None

    def __enter__(self):
        return self

    def __exit__(self, *_exception):
        self.hang_up()
        self.link.close()
        os.close(self.drain)


def random_frame(chance):
    blob = chance.randbytes(chance.choice([0, 1, 3, 4, 255, 256, 3000]))
    packed = msgspec.Raw(msgspec.msgpack.encode({"blob": blob}))
    text = "".join(chance.choices("a\0\né漢🙂", k=chance.randrange(40)))
    return chance.choice(
        [
            Data(blob, text, chance.randrange(1 << 62)),
            Note(text),
            Call(packed),
            Reply(packed),
            Failure("CODE", 1, text, "", {"blob": blob}),
            Welcome(text),
            Ping(),
        ]
    )


def test_frames_arrive_whole_however_the_bytes_are_split():
    for seed in range(150):
        chance = random.Random(seed)
        frames = [random_frame(chance) for _ in range(8)]
        stream = b"".join(map(encode, frames))
        received = []
        with Wire() as wire:
            while stream:
                size = chance.choice([1, 2, 3, 5, 100, 4000])
                wire.feed(stream[:size])
                stream = stream[size:]
                received += iter(lambda: wire.link.receive(0), None)
        assert received == [frame for frame in frames if frame != Ping()], f"seed {seed}"


def test_frames_stay_as_they_came_while_later_and_larger_ones_arrive():
    chance = random.Random(0)
    blobs = [chance.randbytes(size) for size in (10, 70_000, 300_000, 5 << 20, 10, 300_000) * 2]
    frames = [f for b in blobs for f in (Reply(msgspec.Raw(msgspec.msgpack.encode(b))), Data(b))]
    with Wire() as wire:
        feeder = threading.Thread(target=wire.feed, args=[b"".join(map(encode, frames))])
        feeder.start()
        received = [wire.link.receive(60) for _ in frames]
        feeder.join()
    assert received == frames


def test_a_damaged_stream_yields_its_sound_beginning_and_then_only_a_link_error():
    garbled = 0
    for seed in range(1500):
        chance = random.Random(seed)
        sound = Note("before the damage")
        rest = bytearray(b"".join(encode(random_frame(chance)) for _ in range(3)))
        for _ in range(chance.randint(1, 4)):
            at = chance.randrange(min(len(rest), chance.choice([8, 40, 10_000])) + 1)
            rest[at : at + chance.randrange(3)] = chance.randbytes(chance.randrange(3))
        with Wire() as wire:
            wire.feed(encode(sound) + rest)
            wire.hang_up()
            assert wire.link.receive(1) == sound
            with pytest.raises(LinkError) as raised:
                while True:
                    wire.link.receive(1)
        garbled += raised.type is GarbledError
    assert garbled > 500


def test_deep_nesting_is_garbage_and_not_a_crash():
    payload = b"\x82\xa4type\xa4Call\xa7request" + b"\x91" * 50_000 + b"\xc0"
    with Wire() as wire, pytest.raises(GarbledError):
        wire.feed(len(payload).to_bytes(4, "big") + payload)
        wire.link.receive(5)


def test_a_frame_past_the_cap_is_refused_on_its_header_alone():
    with Wire() as wire, pytest.raises(GarbledError, match="the limit is 67,108,864"):
        wire.feed((MAX_FRAME_BYTES + 1).to_bytes(4, "big"))
        wire.link.receive(5)


def test_a_frame_of_exactly_the_cap_crosses_and_one_byte_more_is_not_sent():
    overhead = len(encode(Data(bytes(1 << 16)))) - 4 - (1 << 16)
    largest = Data(bytes(MAX_FRAME_BYTES - overhead))
    with Wire() as wire:
        sender = threading.Thread(target=wire.feed, args=(encode(largest),))
        sender.start()
        assert capped(3 * MAX_FRAME_BYTES, lambda: wire.link.receive(60) == largest)
        sender.join()
    with pytest.raises(OrcaError, match="TOO_LARGE"):
        encode(Data(largest.data + b"!"))


def test_silence_ends_a_call_but_not_an_idle_channel(monkeypatch):
    monkeypatch.setattr(link_module, "SILENCE_SECONDS", 0.05)
    monkeypatch.setattr(link_module, "PING_SECONDS", 0.01)
    with Wire() as wire:
        assert wire.link.receive(0.15) is None
        wire.link.begin_call()
        assert os.read(wire.drain, len(encode(Ping()))) == encode(Ping())
        with pytest.raises(LinkError, match="silent"):
            wire.link.receive(60)


def test_a_write_that_nobody_reads_notices_the_silence(monkeypatch):
    monkeypatch.setattr(link_module, "SILENCE_SECONDS", 0.05)
    with Wire() as wire, pytest.raises(LinkError, match="silent"):
        wire.link.send(Data(bytes(4 << 20)))
