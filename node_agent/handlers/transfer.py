"""The node's side of push and pull."""

import os
from contextlib import closing

from node_agent.protocol.frames import Data
from node_agent.protocol.transfer import (
    Batch,
    CopyPlan,
    CopyResult,
    PullData,
    PullPlan,
    PushData,
    PushPlan,
)
from node_agent.system.context import Context
from node_agent.system.copying import destination, source


def push_plan(request: PushPlan, context: Context) -> CopyPlan:
    path = context.path(request.path) + ("/" if request.path.endswith("/") else "")
    return destination.plan(path, os.fsdecode(request.name), request.batch, request.overwrite)


def push_data(request: PushData, context: Context) -> CopyResult:
    with closing(destination.Receiver(request.root, request.wants, request.overwrite)) as receiver:
        while receiver.entry:
            if isinstance(frame := context.peer.receive(timeout=60), Data):
                receiver.take(frame)
        return receiver.result


def pull_plan(request: PullPlan, context: Context) -> Batch:
    return source.list_batch(context.path(request.path), request.start)


def pull_data(request: PullData, context: Context) -> None:
    for frame in source.send(request.root, request.wants):
        context.peer.send(frame)
