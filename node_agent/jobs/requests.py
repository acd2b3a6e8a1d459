"""The request that started a job, kept as `request.json` so that `retry` can run it again."""

from contextlib import suppress
from typing import Any

import msgspec

from node_agent.jobs.registry import Job
from node_agent.protocol.jobs import Launch
from node_agent.protocol.run import Command
from node_agent.system.store import durable

_FILE = "request.json"


class StoredLaunch(durable.Record):
    """A launch without the values of its `--env`, which may be secrets."""

    command: Command
    options: dict[str, Any]
    env_names: list[str]


def save(job: Job, request: Launch) -> None:
    options = msgspec.to_builtins(request.options)
    stored = StoredLaunch(request.command, options, list(options.pop("env", {})))
    with suppress(OSError):  # The job can run without it.
        durable.write_json(job.path(_FILE), stored, sync=False)


def read(job: Job) -> StoredLaunch | None:
    return job.read(_FILE, StoredLaunch)
