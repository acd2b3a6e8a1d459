"""The PM's ledger of spawned workers, kept in each repository. Where a node differs, it is right.

An entry is written as `pending` before its spawn is sent, and is locked for as long as the sender
lives. So a pending entry that is not locked was left by a controller that died.
"""

import os
import time
from collections.abc import Iterator
from contextlib import AbstractContextManager, suppress

from msgspec import Struct, field

from node_agent.protocol import digests
from node_agent.protocol.errors import OrcaError
from node_agent.protocol.names import is_job_id, session_in
from node_agent.system.store import durable, locks, paths

SCHEMA = "multi-agent-orchestration.remote-dispatch.v1"


class ReceiptNote(Struct):
    sha256: str | None = None


class Remote(Struct):
    root: str | None = None
    metadata_file: str | None = None
    status_file: str | None = None


class PmNote(Struct):
    origin_main_sha: str | None = None
    trust_preinstalled: bool = False


class PromptNote(Struct):
    delivered: bool = False
    sha256: str | None = None


class LedgerEntry(durable.Record, kw_only=True):
    schema: str = SCHEMA
    node: str
    session: str
    branch: str
    remote_branch: str
    worker_backend: str
    pm_harness: str = ""
    receipt: ReceiptNote = field(default_factory=ReceiptNote)
    remote: Remote = field(default_factory=Remote)
    pm: PmNote = field(default_factory=PmNote)
    prompt: PromptNote = field(default_factory=PromptNote)
    spawned_at_epoch: int = 0
    # `pending`, `dispatched` or `uncertain`.
    state: str = "dispatched"
    # The rest is missing from entries that the older scripts wrote.
    project: str | None = None
    # Always where the entry was found, so that a repository can be moved.
    common_dir: str = ""
    spawn_id: str | None = None
    operation_id: str | None = None
    job_id: str | None = None
    resumed: bool = False
    # It went into the node's queue, so its job's id is not known. `sweep` is its spawn's name.
    queued: bool = False
    sweep: str | None = None
    updated_at: float = 0

    @property
    def path(self) -> str:
        return f"{_directory(self.common_dir)}/{self.node}/{self.session}.json"

    @property
    def lock_path(self) -> str:
        """What its sender locks. A sweep has one lock, since it may have more workers than fds."""
        return f"{os.path.dirname(self.path)}/{self.sweep}.lock" if self.sweep else self.path

    @property
    def is_unsettled(self) -> bool:
        return self.state in ("pending", "uncertain")

    def is_being_sent(self) -> bool:
        return self.state == "pending" and locks.is_locked(self.lock_path)

    def settled_before(self, asked_at: float) -> bool:
        """Return whether a node that was asked at this time must already have known the outcome."""
        return not asked_at <= self.updated_at <= time.time() and not self.is_being_sent()


class _Repository(durable.Record):
    common_dir: str


def locked() -> AbstractContextManager[None]:
    """Lock the ledgers of all repositories at once, since limits and names span them all."""
    return locks.locked(f"{paths.pm_state_dir()}/ledger.lock", 120)


def enrol(common_dir: str) -> None:
    """Make a repository's ledger known to commands that are run outside it."""
    path = f"{_index()}/{digests.sha256(os.fsencode(common_dir))[:20]}.json"
    if _read_index(path) != common_dir:
        durable.write_json(path, _Repository(common_dir))


def enrol_current() -> None:
    """Enrol the checkout that we run in, if it has a ledger: the older scripts enrol none.

    It starts no git, since every `status` calls it.
    """
    with suppress(OSError, OrcaError):
        directory = os.getcwd()
        while not os.path.exists(f"{directory}/.git") and directory != "/":
            directory = os.path.dirname(directory)
        if os.path.isdir(_directory(f"{directory}/.git")):
            enrol(os.path.realpath(f"{directory}/.git"))


def entries(node: str | None = None, session: str | None = None) -> list[LedgerEntry]:
    """Return the entries of every enrolled repository. One that cannot be read is left out.

    The node still knows its worker.
    """
    found = list(filter(None, (_read(*file) for file in _files(node, session))))
    if found or session is None or not is_job_id(session):
        return found
    named = entries(node, session_in(session))
    return [entry for entry in named if entry.job_id == session or entry.queued]


def entry_in(common_dir: str, node: str, session: str) -> LedgerEntry | None:
    """Return an entry of one repository, even if the index of repositories is damaged."""
    return _read(common_dir, f"{_directory(common_dir)}/{node}/{session}.json")


def find(session: str) -> LedgerEntry | None:
    return next(iter(entries(session=session)), None)


def find_spawn(session: str) -> LedgerEntry | None:
    """Return the entry of this name, or else one of the sweep of this name."""
    return find(session) or next((entry for entry in entries() if entry.sweep == session), None)


def write(entry: LedgerEntry) -> None:
    entry.updated_at = time.time()
    durable.write_json(entry.path, entry)


def remove(entry: LedgerEntry) -> None:
    durable.remove_file(entry.path)


def _read(common_dir: str, path: str) -> LedgerEntry | None:
    if entry := durable.read_if_intact(path, LedgerEntry):
        entry.common_dir = common_dir
        return entry if entry.path == path else None
    return None


def _files(node: str | None, session: str | None) -> Iterator[tuple[str, str]]:
    for name in sorted(durable.list_directory(_index())):
        common_dir = _read_index(f"{_index()}/{name}") if name.endswith(".json") else None
        if common_dir is None:
            continue
        directory = _directory(common_dir)
        for place in [node] if node else _names(directory):
            for file in _names(f"{directory}/{place}"):
                if file.endswith(".json") and session in (None, file.removesuffix(".json")):
                    yield common_dir, f"{directory}/{place}/{file}"


def _names(directory: str) -> list[str]:
    try:
        return sorted(os.listdir(directory))
    except OSError:  # The repository has gone, or its disk is not mounted.
        return []


def _read_index(path: str) -> str | None:
    # If it is damaged, the next spawn from that repository writes it again.
    repository = durable.read_if_intact(path, _Repository)
    return repository.common_dir if repository else None


def _index() -> str:
    return f"{paths.pm_state_dir()}/repositories"


def _directory(common_dir: str) -> str:
    return f"{common_dir}/orchestration/remote-dispatches"
