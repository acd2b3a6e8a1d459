"""Taking the snapshot of `launch --code`, and sending the node the files that it lacks."""

import os
import shutil
import tempfile
from contextlib import suppress

from controller.files.ignores import Ignores
from controller.link.connection import Connection
from node_agent.protocol import code
from node_agent.protocol.code import CodeFile, CodeSnapshot
from node_agent.protocol.errors import NOT_FOUND, TOO_LARGE, OrcaError
from node_agent.protocol.transfer import COPY_REFUSED, CopyEntry, Want
from node_agent.system.copying import source
from node_agent.system.copying.hashing import hash_file
from node_agent.system.tools.git import Git


def locate(directory: str | os.PathLike[str]) -> str:
    """Return the real path of the directory that `--code` names."""
    root = os.path.realpath(os.path.expanduser(directory))
    if not (os.fspath(directory) and os.path.isdir(root)):
        raise NOT_FOUND(
            f"--code names {os.fspath(directory)!r}, which is not a directory on this machine",
            "Name your project's directory, or use --workdir for one that is on the node.",
        )
    return root


def send(connection: Connection, root: str) -> str:
    """Store a snapshot of `root` on the node, and return its id."""
    entries = _list(root)
    snapshot = CodeSnapshot([_describe(root, entry) for entry in entries])
    try:
        snapshot.commit, snapshot.diff = _commit_and_diff(root)
    except OrcaError as error:
        connection.notify(f"warning: the commit of {root} is not recorded: {error.message}")
    by_content = {
        file.sha256: (file, entry)
        for file, entry in zip(snapshot.files, entries, strict=True)
        if file.kind == "file"
    }
    sizes = {sha256: file.size for sha256, (file, _) in by_content.items()}
    missing = [by_content[sha256] for sha256 in connection.call(code.Missing(sizes))]
    frames = source.send(os.fsencode(root), [Want(entry) for _, entry in missing])
    connection.call(code.Store(snapshot, [file for file, _ in missing]), upload=frames)
    return snapshot.id()


def _list(root: str) -> list[CopyEntry]:
    is_ignored = Ignores(root)
    entries: list[CopyEntry] = []
    start: bytes | None = b""
    while start is not None:
        batch = source.list_batch(root, start, is_ignored)
        for failure in batch.result.failed:
            raise COPY_REFUSED(
                f"{root}/{failure.path} cannot be read: {failure.reason}",
                "Fix that, or name it in .gitignore.",
            )
        entries += [entry for entry in batch.entries if entry.path]
        if len(entries) > code.MAX_FILES or sum(e.size for e in entries) > code.MAX_BYTES:
            raise TOO_LARGE(
                f"{root} holds more than --code takes, which is {code.MAX_FILES:,} files"
                f" and {code.MAX_BYTES >> 30} GiB",
                "Name data and environments in .gitignore, and send data with `orca-ctl push`.",
            )
        start = batch.next_path
    return entries


def _describe(root: str, entry: CopyEntry) -> CodeFile:
    file = CodeFile(entry.path, entry.kind, entry.mode, entry.size, target=entry.target)
    if entry.kind == "file":
        file.sha256 = hash_file(f"{root}/{os.fsdecode(entry.path)}")
    return file


def _commit_and_diff(root: str) -> tuple[str | None, bytes]:
    """Return HEAD, and how the directory differs from it, counting files that are not tracked."""
    git = Git(root)
    found = git.attempt("rev-parse", "--verify", "--quiet", "HEAD")
    # A directory that its repository ignores has nothing to do with that commit.
    if found.exit_code or git.attempt("check-ignore", "-q", ".").exit_code == 0:
        return None, b""
    with tempfile.TemporaryDirectory(prefix="orca-") as scratch:
        # New files show in a diff only once an index names them. The user's own must not change.
        with suppress(FileNotFoundError):
            own_index = os.path.join(root, git("rev-parse", "--git-path", "index"))
            shutil.copy2(own_index, f"{scratch}/index")
        git = Git(root, env={"GIT_INDEX_FILE": f"{scratch}/index"})
        git("-c", "core.splitIndex=false", "add", "--intent-to-add", "--", ".")
        plain = (
            "--no-color",
            "--no-ext-diff",
            "--no-textconv",
            "--src-prefix=a/",
            "--dst-prefix=b/",
        )
        git("diff", *plain, "--binary", f"--output={scratch}/diff", found.text, "--", ".")
        with open(f"{scratch}/diff", "rb") as file:
            diff = file.read(code.MAX_DIFF_BYTES + 1)
    if len(diff) > code.MAX_DIFF_BYTES:
        diff = diff[: code.MAX_DIFF_BYTES] + b"\n[orca-fleet cut this diff short]\n"
    return found.text, diff
