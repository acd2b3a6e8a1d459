"""A node's files, and its jobs' logs.

A remote path may be absolute, relative to the node's home, or start with `~`. With `in_session`,
a relative path or a bare `~` starts at that worker's worktree, or at that job's directory.
"""

from __future__ import annotations

import os
from collections.abc import Callable
from typing import TYPE_CHECKING

from controller.client.base import Client
from controller.ssh import LOCAL
from node_agent.protocol.files import (
    DEFAULT_READ_BYTES,
    Grep,
    GrepResult,
    Listing,
    Ls,
    Read,
    ReadResult,
)

# The rest is imported by the methods that need it, so that `read` starts fast.
if TYPE_CHECKING:
    from controller.files.copying import Copy, OnProgress
    from node_agent.protocol.logs import LogEnd, LogEvents, LogLines, LogTail
    from node_agent.protocol.transfer import CopyProgress, CopyResult


class FileClient(Client):
    def read(
        self,
        path: str,
        *,
        start_line: int | None = None,
        end_line: int | None = None,
        offset_bytes: int | None = None,
        max_bytes: int = DEFAULT_READ_BYTES,
        in_session: str | None = None,
    ) -> ReadResult:
        """Read a page of a text file. For the next, pass `next_offset_bytes` as `offset_bytes`.

        The file's hash is remembered, and `patch` refuses the file if it has changed since.
        """
        page = self._call(Read(path, start_line, end_line, offset_bytes, max_bytes, in_session))
        self._known_hashes.remember(page.path, page.sha256)
        return page

    def ls(
        self,
        path: str = "~",
        *,
        depth: int = 1,
        max_entries: int = 300,
        glob: str | None = None,
        include_hidden: bool = False,
        cursor: str | None = None,
        in_session: str | None = None,
    ) -> Listing:
        """List a directory in name order. For more, pass `next_cursor` as `cursor`."""
        return self._call(Ls(path, depth, max_entries, glob, include_hidden, cursor, in_session))

    def grep(
        self,
        pattern: str,
        path: str,
        *,
        fixed_string: bool = False,
        ignore_case: bool = False,
        glob: str | None = None,
        include_hidden: bool = False,
        context_lines: int = 0,
        max_matches: int = 100,
        timeout_seconds: float = 30,
        cursor: str | None = None,
        in_session: str | None = None,
    ) -> GrepResult:
        """Search for a Python regular expression. For more, pass `next_cursor` as `cursor`.

        When time runs out, the reply has what was found until then, and `timed_out`.
        """
        return self._call(
            Grep(
                path,
                pattern,
                fixed_string=fixed_string,
                ignore_case=ignore_case,
                glob=glob,
                include_hidden=include_hidden,
                context_lines=context_lines,
                max_matches=max_matches,
                timeout_seconds=timeout_seconds,
                cursor=cursor,
                in_session=in_session,
            )
        )

    def push(
        self,
        local: str | os.PathLike[str],
        remote: str,
        *,
        overwrite: bool = False,
        use_gitignore: bool = True,
        on_progress: Callable[[CopyProgress], None] | None = None,
    ) -> CopyResult:
        """Copy a file or directory to the node, as `remote`; or inside it, if it ends in `/`.

        Only what differs is sent, nothing is deleted, and a newer file is replaced only with
        `overwrite`. After COPY_PARTIAL, the same call goes on where this one stopped.
        """
        copy = self._copy(overwrite, on_progress)
        return copy.push(os.fspath(local), remote, use_gitignore)

    def pull(
        self,
        remote: str,
        local: str | os.PathLike[str] | None = None,
        *,
        overwrite: bool = False,
        glob: str | None = None,
        on_progress: Callable[[CopyProgress], None] | None = None,
    ) -> CopyResult:
        """Copy from the node by the rules of `push`, by default into the current directory.

        With `glob`, only the files of a directory that match it are copied, as in `ls`.
        """
        copy = self._copy(overwrite, on_progress)
        return copy.pull(remote, None if local is None else os.fspath(local), glob)

    def logs(self, session: str, *, lines: int = 50) -> LogTail:
        """Return the last lines of a job's output, 2,000 at most, without control codes."""
        from node_agent.protocol.logs import Tail

        return self._call(Tail(session, lines))

    def log_errors(self, session: str, *, limit: int = 50) -> LogEvents:
        """Return the last warnings and errors in a job's output, oldest first."""
        from node_agent.protocol.logs import Errors

        return self._call(Errors(session, limit))

    def screen(self, session: str) -> LogTail:
        """Return what a job's terminal shows now."""
        from node_agent.protocol.logs import Screen

        return self._call(Screen(session))

    def follow(
        self,
        session: str,
        on_lines: Callable[[LogLines], None],
        *,
        lines: int = 50,
        only_errors: bool = False,
    ) -> LogEnd:
        """Give `on_lines` a job's last lines, and then each new one, until the job has ended.

        A dropped link is retried without limit, with no line lost or repeated. To stop early,
        raise from `on_lines`.
        """
        from controller.jobs.following import follow
        from node_agent.protocol.logs import Follow

        return follow(self._connection, Follow(session, lines, only_errors), on_lines)

    def _copy(self, overwrite: bool, on_progress: OnProgress | None) -> Copy:
        from controller.files.copying import Copy

        return Copy(
            self._connection,
            same_machine=self.name == LOCAL,
            overwrite=overwrite,
            on_progress=on_progress,
        )
