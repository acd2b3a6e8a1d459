"""From a queued spawn to its template, and from the template to each point's own spawn."""

from functools import lru_cache

import msgspec
from msgspec import Struct, structs

from node_agent.protocol import spawn_points
from node_agent.protocol.agents import AgentActivity
from node_agent.protocol.dispatch import Spawn, Spawned, provider_of
from node_agent.protocol.errors import STATE_UNREADABLE
from node_agent.protocol.repos import remote_branch
from node_agent.protocol.spawn_points import Point
from node_agent.protocol.trees import CopiedFile
from node_agent.queue import store
from node_agent.queue.batches import COPIED_FILES, Batch, Template
from node_agent.queue.entries import Entry


class StoredSpawn(Struct, kw_only=True):
    """A worker template's `request`. It holds no secret."""

    spawn: Spawn
    tasks: dict[str, str] = {}
    # The worker whose result they start from, which is known only once it has ended.
    from_worker: str | None = None
    harness_chain: list[str]
    # The SHA-256 of the receipt that was consumed for each backend.
    receipts: dict[str, str | None]
    warnings: list[str] = []
    copies_files: bool = False
    # The clone, and the ref in it that keeps the base commit until the workers start.
    root: str
    common_dir: str
    base_ref: str

    def point(self, entry: Entry) -> Point:
        return spawn_points.points(self.spawn.options, list(self.tasks))[entry.point]


def template_of(stored: StoredSpawn) -> Template:
    options = stored.spawn.options
    plain = structs.replace(options, remote_env={})
    spawn = structs.replace(stored.spawn, options=plain, copied_files=[], receipt=None)
    stored = structs.replace(stored, copies_files=bool(stored.spawn.copied_files))
    request = msgspec.to_builtins(structs.replace(stored, spawn=spawn))
    return Template(request, options.each, list(options.remote_env))


def secrets_of(spawn: Spawn) -> dict[str, str]:
    files = msgspec.json.encode(spawn.copied_files).decode()
    return spawn.options.remote_env | ({COPIED_FILES: files} if spawn.copied_files else {})


@lru_cache(maxsize=16)  # A template never changes, and the queue looks at it every few seconds.
def read(batch_id: str) -> StoredSpawn:
    try:
        return msgspec.convert(store.read_template(batch_id).request, StoredSpawn)
    except msgspec.ValidationError as error:
        raise STATE_UNREADABLE(
            f"{store.directory_of(batch_id)}/template.json cannot be read: {error}",
            "If a later release queued it, upgrade. Otherwise stop it, and spawn it again.",
        ) from error


def of_entry(entry: Entry) -> Spawn:
    """Return the spawn of the entry's current attempt."""
    stored = read(entry.batch.id)
    point, env = stored.point(entry), store.read_secrets(entry.batch.id)
    files = msgspec.json.decode(env.pop(COPIED_FILES, "[]"), type=list[CopiedFile])
    options = structs.replace(stored.spawn.options, remote_env=env)
    return structs.replace(
        stored.spawn,
        operation_id=entry.operation_id,
        spawn_id=point.spawn_id(stored.spawn.spawn_id),
        session=entry.session,
        options=point.options(options, stored.tasks),
        copied_files=files,
        delivery_seconds=0,
    )


def describe(found: Entry | Batch, *, repeated: bool) -> Spawned:
    """Describe a waiting worker, or a whole sweep, in the form of a spawn's reply."""
    batch = found.batch if isinstance(found, Entry) else found
    stored = read(batch.id)
    spawn, node = stored.spawn, batch.settings.name
    point = stored.point(found) if isinstance(found, Entry) else Point("", None, {})
    backend, branch = point.backend(spawn.options), point.name(spawn.options.branch)
    return Spawned(
        node=node,
        session=found.session,
        job_id=found.id,
        spawn_id=point.spawn_id(spawn.spawn_id),
        state="queued",
        exit_code=None,
        repeated=repeated,
        backend=backend,
        provider=provider_of(backend, spawn.options.api_provider),
        branch=branch,
        remote_branch=remote_branch(node, branch),
        base_sha=spawn.repo.start_sha,
        root=stored.root,
        worktree="",
        metadata_file="",
        status_file="",
        receipt_sha256=stored.receipts.get(backend),
        agent=AgentActivity(activity="unknown"),
        base_branch=spawn.repo.base_branch,
        warnings=stored.warnings,
    )
