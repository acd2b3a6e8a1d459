"""The record of how a worker is confined, and the directories that only it can write.

They are named after the job that made the worker's tree. Cleanup leaves the record and the agent's
transcripts, and `gc` removes those with the job.
"""

import os
from contextlib import suppress

from node_agent.protocol.backends import SPECS
from node_agent.protocol.errors import STATE_UNREADABLE, OrcaError
from node_agent.protocol.sandbox import SandboxLevel
from node_agent.system.store import beneath, disk, durable, paths
from node_agent.system.store.removing import remove_what_we_can

_FILE = "confinement.json"


class Confinement(durable.Record, kw_only=True):
    """Paths are absolute. Of two that hold a file, the longer decides what may be done with it."""

    if_damaged = "Repair the file. Nothing runs in that worker's tree until then."

    job_id: str
    level: SandboxLevel
    # The path of `bwrap`, at the level `bubblewrap`.
    bubblewrap: str = ""
    # The version of Landlock to apply, or 0. At the level `bubblewrap` it only closes sockets.
    landlock_abi: int = 0
    tree: str
    writable: list[str] = []
    # Paths that stay readable although they lie in a hidden or a temporary directory.
    readable: list[str] = []
    hidden: list[str] = []
    # Variables that are passed in although they look like secrets.
    variables: list[str] = []
    gpus: bool = False
    # Of the backends that the node's config adds: their `login_paths` and `state_variable`.
    added_login_paths: list[str] = []
    added_state_variables: list[str] = []

    @property
    def temp_dir(self) -> str:
        return f"{directory_of(self.job_id)}/tmp"

    @property
    def home_dir(self) -> str:
        """Holds the agent's settings and transcripts, under the names that they have in `~`."""
        return f"{directory_of(self.job_id)}/home"


def directory_of(job_id: str) -> str:
    # Short, since programs put sockets in the temp directory, and an address has 107 bytes.
    return f"{paths.sandboxes_dir()}/{job_id[-8:]}"


def hooks_dir(sandbox_id: str, job_id: str) -> str:
    """Return the directory through which the hooks of one job in that sandbox report."""
    return f"{directory_of(sandbox_id)}/hooks-{job_id[-8:]}"


def write(confined: Confinement) -> None:
    """Store the record, and make the worker's own directories."""
    directory = directory_of(confined.job_id)
    durable.make_directories(directory)
    for own in (confined.temp_dir, confined.home_dir):
        with suppress(FileExistsError):
            disk.make_directory(own)  # Writing the record syncs these too.
    durable.write_json(f"{directory}/{_FILE}", confined)


def read(job_id: str) -> Confinement | None:
    """Return the confinement of the tree that this job made, or None if it has none."""
    found = durable.read_record(f"{directory_of(job_id)}/{_FILE}", Confinement)
    return found if found and found.job_id == job_id else None


def level_of(job_id: str) -> SandboxLevel | None:
    """Return the level to show. A record that cannot be read is reported where it is needed."""
    with suppress(OrcaError):
        return found.level if (found := read(job_id)) else None
    return None


def require(job_id: str) -> Confinement:
    found = read(job_id)
    if found is None:
        raise STATE_UNREADABLE(
            f"{directory_of(job_id)}/{_FILE} is missing, so the sandbox cannot be entered",
            "Nothing was run outside it. `orca-ctl spawn SESSION --resume` writes the file again.",
        )
    return found


def retire(job_id: str) -> None:
    """Remove the temporary files and the copies of logins, once the tree is gone."""
    if confined := read(job_id):
        directory, home = directory_of(job_id), confined.home_dir
        for name in set(durable.list_directory(directory)) - {_FILE, os.path.basename(home)}:
            remove_what_we_can(f"{directory}/{name}", lambda _path, _reason: None)
        built_in = (path for spec in SPECS.values() for path in spec.login_paths)
        for path in (*built_in, *confined.added_login_paths):
            with suppress(OSError):
                beneath.remove_file(home, f"{home}/{path.removeprefix('~/')}")


def remove(job_id: str) -> None:
    """Remove the record and the worker's own directories, transcripts included. Safe to repeat."""
    directory = directory_of(job_id)
    # Only the end of the id names the directory, so it may be another job's.
    if read(job_id) or not os.path.exists(f"{directory}/{_FILE}"):
        remove_what_we_can(directory, lambda _path, _reason: None)
