"""A connection that calls the node's handlers in this process, for tests that need no link."""

import select

import msgspec

from node_agent import handlers
from node_agent.protocol.errors import UNREACHABLE
from node_agent.protocol.frames import NodeSettings
from node_agent.system import failures
from node_agent.system.context import Context


class InProcess:
    """`on_frame` sees each streamed frame on its way, and returns the one that arrives."""

    def __init__(self):
        self.on_frame = lambda frame: frame

    def call(self, request, on_event=None, upload=()):
        self._on_event, self._upload = on_event, iter(upload)
        kind, handler = handlers.find(request.__struct_config__.tag)
        request = msgspec.msgpack.decode(msgspec.msgpack.encode(request), type=kind)
        try:
            return handler(request, Context(NodeSettings(), self))
        except OSError as error:
            raise failures.explain(error) from error

    def cut_after(self, count):
        """Drop the link once, when `count` bytes of data have gone through."""

        def counting(frame):
            nonlocal count
            count -= len(frame.data)
            if count < 0:
                self.on_frame = lambda frame: frame
                raise UNREACHABLE("the link was cut")
            return frame

        self.on_frame = counting

    def send(self, frame):
        self._on_event(self.on_frame(frame))

    def receive(self, timeout, wake_on=()):
        if (frame := next(self._upload, None)) is not None:
            return self.on_frame(frame)
        select.select(wake_on, [], [], max(timeout, 0))
        return None

    def note(self, text):
        pass
