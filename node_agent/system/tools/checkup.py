"""Collecting the findings of `doctor`, and the checks that the PM and a node have in common."""

import os
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from node_agent.protocol.doctor import Finding
from node_agent.protocol.errors import TOOL_FAILED, TOOL_MISSING, Exit, OrcaError, from_os_error
from node_agent.system.process import programs
from node_agent.system.store import durable, locks
from node_agent.system.tools import versions

SECONDS = 30


class Checkup:
    def __init__(self) -> None:
        self.findings: list[Finding] = []

    def ok(self, check: str, message: str) -> None:
        self.findings.append(Finding(check, "ok", message))

    def warn(self, check: str, message: str, fix: str) -> None:
        self.findings.append(Finding(check, "warning", message, fix))

    def problem(self, check: str, message: str, fix: str, code: int = Exit.PRECONDITION) -> None:
        self.findings.append(Finding(check, "problem", message, fix, code))

    @contextmanager
    def checking(self, check: str, fix: str, *, matters: bool = True) -> Iterator[None]:
        """Record a failure of the block as a finding, so that the other checks still run.

        `fix` is the advice for a failure that has no hint of its own.
        """
        try:
            yield
        except (OrcaError, OSError) as raised:
            error = from_os_error(raised) if isinstance(raised, OSError) else raised
            if not matters:
                self.warn(check, error.message, error.hint or fix)
            elif error.exit_code in (Exit.USAGE, Exit.UNREACHABLE):
                self.problem(check, error.message, error.hint or fix, error.exit_code)
            else:
                self.problem(check, error.message, error.hint or fix)

    def python(self) -> None:
        self.ok("python", f"{sys.version.split()[0]} at {sys.executable}")

    def program(self, name: str, argv: Sequence[str], *, matters: bool = True) -> bool:
        """Check that a program runs, and return whether it does. `argv` prints its version."""
        with self.checking(name, f"Make `{' '.join(argv)}` work there.", matters=matters):
            path = programs.find(argv[0])
            if path is None:
                raise TOOL_MISSING(f"{argv[0]} was not found", how_to_install(name))
            done = programs.run([path, *argv[1:]], timeout=SECONDS)
            if done.exit_code:
                is_xcode = "xcode" in done.stderr_text.lower()
                fix = "Run: xcode-select --install; sudo xcodebuild -license" if is_xcode else ""
                raise TOOL_FAILED(f"{path} fails: {done.stderr_text}", fix)
            if name in versions.MINIMUM:
                versions.require_minimum(name, path)
            version = (done.text or done.stderr_text).partition("\n")[0].partition(",")[0]
            self.ok(name, f"{version} at {path}")
            return True
        return False

    def file_locks(self, directory: str) -> None:
        fix = (
            f"Make {directory} writable and lockable: mount NFS without `nolock`, or Lustre with "
            "`flock`, or make it a link to a local disk."
        )
        path = f"{directory}/doctor-{os.urandom(6).hex()}.lock"
        with self.checking("locks", fix):
            try:
                with locks.locked(path, SECONDS):
                    is_exclusive = locks.is_locked(path)
            finally:
                durable.remove_file(path)
            if is_exclusive:
                self.ok("locks", f"they work in {directory}")
            else:
                self.problem("locks", f"a lock in {directory} does not keep another out", fix)


def how_to_install(name: str) -> str:
    package = "openssh-client" if name == "ssh" else name
    return f"Install it: `sudo apt install {package}`, or without root by conda or Homebrew."
