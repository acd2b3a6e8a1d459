"""The queue's files, in `queue/` of the host's state or its cluster's. Release 0.1 never looks.

    batches/<session>/<id>/   template.json, secrets.json, and batch.json, which commits them
    open/<id>                 marks a batch with entries left, so that nobody reads the rest
    ended/<id>                marks an ended batch that `status` has a row for

Reading takes no lock. A batch is marked open before it is written as open, and unmarked only after
it is written as ended, so a crash can leave a mark too many but never one too few.
"""

import os
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, suppress

from node_agent.jobs import queue_link, registry
from node_agent.protocol.errors import STATE_UNREADABLE, OrcaError
from node_agent.queue.batches import Batch, QueuedSecrets, Template
from node_agent.system.store import cluster, disk, durable, locks

_LOCK_SECONDS = 100


class _Reasons(durable.Record):
    """Why each batch's next entry could not start, when the queue's process last tried."""

    is_cache = True

    by_batch: dict[str, str]


class LatestBuild(durable.Record):
    """The build that last changed the queue, and the command that starts its process."""

    is_cache = True

    directory: str
    argv: list[str]
    # The login shell of whoever changed it.
    shell: str | None = None


def lock(*, on_cluster: bool = False) -> AbstractContextManager[None]:
    """Lock a queue against other writers. Never wait for the admission lock inside it."""
    if on_cluster:
        return cluster.locked(f"{_cluster_queue()}/lock", _LOCK_SECONDS)
    return locks.locked(f"{queue_link.directory()}/lock", _LOCK_SECONDS)


def place_on_cluster(batch_id: str) -> None:
    """Make a new batch the cluster's. Otherwise it is this host's."""
    durable.make_directories(_directory_in(_cluster_queue(), batch_id))


def is_on_cluster(batch_id: str) -> bool:
    return bool(cluster.name()) and os.path.isdir(_directory_in(_cluster_queue(), batch_id))


def directory_of(batch_id: str) -> str:
    return _directory_in(_queue_of(batch_id), batch_id)


def read(batch_id: str) -> Batch | None:
    return durable.read_record(f"{directory_of(batch_id)}/batch.json", Batch)


def require(batch_id: str) -> Batch:
    if batch := read(batch_id):
        return batch
    raise STATE_UNREADABLE(f"{directory_of(batch_id)} has been removed")


def read_template(batch_id: str) -> Template:
    path = f"{directory_of(batch_id)}/template.json"
    if template := durable.read_record(path, Template):
        return template
    raise STATE_UNREADABLE(f"{path} is missing", "Stop the entry, and submit it again.")


def read_secrets(batch_id: str) -> dict[str, str]:
    secrets = durable.read_record(_secrets_path(batch_id), QueuedSecrets)
    return secrets.env if secrets else {}


def open_ids() -> list[str]:
    return _listed("open", _queues())


def open_files() -> Iterator[tuple[str, str]]:
    """Yield the id of each open batch, with the path of its record."""
    for queue in _queues():
        for batch_id in _listed("open", [queue]):
            yield batch_id, f"{_directory_in(queue, batch_id)}/batch.json"


def open_ids_of_host() -> list[str]:
    return _listed("open", [queue_link.directory()])


def open_ids_of_cluster() -> list[str]:
    return _listed("open", [_cluster_queue()]) if cluster.name() else []


def ended_ids() -> list[str]:
    return _listed("ended", _queues())


def sessions() -> list[str]:
    """List every name under which a batch has been submitted."""
    return list(set(_listed("batches", _queues())))


def ids_named(session: str) -> list[str]:
    """List the batches of exactly this name, newest first."""
    found = _listed(f"batches/{session}", _queues())
    return sorted((name for name in found if registry.session_of(name) == session), reverse=True)


def readable(batch_ids: list[str]) -> Iterator[Batch]:
    """Yield these batches, except any that are damaged or from a later release."""
    for batch_id in batch_ids:
        with suppress(OrcaError):
            if batch := read(batch_id):
                yield batch


def open_batches() -> list[Batch]:
    """List the batches that have entries left, in the queue's order."""
    return sorted((batch for batch in readable(open_ids()) if batch.is_open), key=Batch.rank)


def mark_open(batch_id: str) -> None:
    durable.write_file(_mark("open", batch_id), b"")
    durable.remove_file(_mark("ended", batch_id))


def write_template(batch_id: str, template: Template) -> None:
    durable.write_json(f"{directory_of(batch_id)}/template.json", template)


def write_secrets(batch_id: str, env: dict[str, str]) -> None:
    if env:
        durable.write_json(_secrets_path(batch_id), QueuedSecrets(env))


def write(batch: Batch) -> None:
    durable.write_json(f"{directory_of(batch.id)}/batch.json", batch)


@contextmanager
def changing(batch_id: str) -> Iterator[Batch]:
    """Read a batch under the lock, and write it back unless the block raises."""
    with lock(on_cluster=is_on_cluster(batch_id)):
        batch = require(batch_id)
        yield batch
        write(batch)


def delete_secrets(batch_id: str) -> None:
    for name in durable.list_directory(directory_of(batch_id)):
        if name == "secrets.json" or name.endswith(".tmp"):  # A killed write leaves the latter.
            durable.remove_file(f"{directory_of(batch_id)}/{name}")


def close(batch: Batch, *, keep_in_status: bool) -> None:
    """Delete the secrets of a batch that has ended, and unmark it. Hold the lock."""
    delete_secrets(batch.id)
    queue_link.remove_end_notes_of(batch.id)
    if keep_in_status:
        durable.write_file(_mark("ended", batch.id), b"", sync=False)
    durable.remove_file(_mark("open", batch.id))


def drop_from_status(batch_id: str) -> None:
    with suppress(OSError):
        durable.remove_file(_mark("ended", batch_id))


def revoke(batch_id: str) -> Batch:
    """Undo a batch's commit point, and return it as it was. `remove` clears the rest away."""
    with lock(on_cluster=is_on_cluster(batch_id)):
        batch = require(batch_id)
        durable.remove_file(f"{directory_of(batch_id)}/batch.json")
    return batch


def remove(batch_id: str) -> None:
    """Remove an ended batch, or what a killed submission left of one. Hold the lock."""
    directory = directory_of(batch_id)
    durable.remove_file(f"{directory}/batch.json")
    durable.remove_tree(directory)
    with suppress(OSError):
        disk.remove_directory(os.path.dirname(directory))
    for queue in _queues():  # Without its directory, nothing says whose it was.
        for kind in ("ended", "open"):
            durable.remove_file(f"{queue}/{kind}/{batch_id}")


def read_reasons() -> dict[str, str]:
    reasons = durable.read_if_intact(_reasons_path(), _Reasons)
    return reasons.by_batch if reasons else {}


def write_reasons(by_batch: dict[str, str]) -> None:
    with suppress(OSError):
        durable.write_json(_reasons_path(), _Reasons(by_batch), sync=False)


def read_latest_build() -> LatestBuild | None:
    return durable.read_if_intact(f"{queue_link.directory()}/build.json", LatestBuild)


def write_latest_build(latest: LatestBuild) -> None:
    if latest != read_latest_build():
        durable.write_json(f"{queue_link.directory()}/build.json", latest)


def _listed(subdirectory: str, queues: list[str]) -> list[str]:
    listings = (durable.list_directory(f"{queue}/{subdirectory}") for queue in queues)
    return [name for names in listings for name in names if not name.startswith(".")]


def _mark(kind: str, batch_id: str) -> str:
    return f"{_queue_of(batch_id)}/{kind}/{batch_id}"


def _queues() -> list[str]:
    return [f"{state_dir}/queue" for state_dir in cluster.state_dirs()]


def _cluster_queue() -> str:
    return f"{cluster.required_state_dir()}/queue"


def _queue_of(batch_id: str) -> str:
    return _cluster_queue() if is_on_cluster(batch_id) else queue_link.directory()


def _directory_in(queue: str, batch_id: str) -> str:
    return f"{queue}/batches/{registry.session_of(batch_id)}/{batch_id}"


def _secrets_path(batch_id: str) -> str:
    return f"{directory_of(batch_id)}/secrets.json"


def _reasons_path() -> str:
    return f"{queue_link.directory()}/reasons.json"
