"""Running git: never a prompt, never without a time limit, never on an inherited repository."""

import os
import re
import time
from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager
from functools import cached_property
from typing import BinaryIO

from node_agent.protocol.errors import TOOL_FAILED, OrcaError, this_machine
from node_agent.protocol.repos import GIT_UNAVAILABLE, without_credentials
from node_agent.system.process import programs
from node_agent.system.process.programs import Finished
from node_agent.system.store import durable, locks
from node_agent.system.store.sandboxed_names import is_sandboxed
from node_agent.system.tools import ref_files

LOCAL_SECONDS = 60
FETCH_SECONDS = 300
# A closed network drops packets, and would keep git waiting for minutes.
REACH_SECONDS = 20
NO_HOOKS = ("-c", f"core.hooksPath={os.devnull}")

# These say how to reach a remote. The rest (a hook's GIT_DIR or GIT_INDEX_FILE) would misdirect us.
_KEPT = (
    "GIT_SSH",
    "GIT_SSL_",
    "GIT_HTTP_",
    "GIT_PROXY_",
    "GIT_EXEC_PATH",
    "GIT_CONFIG_GLOBAL",
    "GIT_CONFIG_SYSTEM",
    "GIT_CONFIG_NOSYSTEM",
)
_UNATTENDED = {
    "GIT_TERMINAL_PROMPT": "0",
    "GIT_ASKPASS": "",
    "SSH_ASKPASS_REQUIRE": "never",
    "GCM_INTERACTIVE": "never",
    # A read-only command must not take the index's lock from under a worker.
    "GIT_OPTIONAL_LOCKS": "0",
    "LANGUAGE": "en",
}
# Workers run git outside our locks: a ref may be locked, moved or gone, or a worktree half made.
_LOST_A_RACE = (
    rb"\.lock': File exists|but expected|reference already exists|incorrect old value"
    rb"|worktrees/[^/]+/(?:commondir|HEAD)|bad object refs/"
)
_USAGE_EXIT_CODE = 129
_PAUSES = (0.02, 0.05, 0.1, 0.3, 0.6, 1.0)

# Turns a command line into one that runs it in a sandbox.
Wrap = Callable[[list[str]], list[str]]


def unconfined(argv: list[str]) -> list[str]:
    """The `Wrap` for a sandboxed worker's tree in which only we have written so far."""
    return argv


class Git:
    """git in one directory. With `job_id`, its processes can be found and ended as that job's.

    `inherited` takes the place of our own environment, and `env` is set on top of that.
    A repository's config names programs for git to run, so in a sandboxed worker's directories
    this refuses to run without `wrap`. With `common_dir`, some questions are answered from files.
    """

    def __init__(
        self,
        directory: str,
        job_id: str | None = None,
        env: Mapping[str, str] | None = None,
        inherited: Mapping[str, str] | None = None,
        wrap: Wrap | None = None,
        common_dir: str | None = None,
    ) -> None:
        self._common_dir = common_dir
        self.directory = directory
        self.wrap = wrap
        self._env = {
            name: value
            for name, value in (inherited or os.environ).items()
            if not name.startswith("GIT_") or name.startswith(_KEPT)
        }
        # Credential helpers and git-lfs are often where only a login shell looks.
        self._env["PATH"] = programs.widened_path(self._env.get("PATH", os.defpath))
        self._env |= {**_UNATTENDED, **(env or {})}
        if job_id:
            self._env["ORCA_JOB_ID"] = job_id

    def command_line(self, *args: str) -> list[str]:
        program = programs.find("git")
        if program is None:
            raise GIT_UNAVAILABLE(f"git was not found on {this_machine()}", "Install git.")
        argv = [program, "-C", self.directory, "-c", "core.fsmonitor=", *args]
        if self.wrap:
            return self.wrap(argv)
        if is_sandboxed(self.directory):
            raise TOOL_FAILED(
                f"{self.directory} is a sandboxed worker's, so git may not run there unconfined",
                "Work in your own checkout, or use `orca-ctl run --in SESSION`.",
            )
        return argv

    def attempt(self, *args: str, timeout: float = LOCAL_SECONDS, stdin: bytes = b"") -> Finished:
        """Run git, whatever its exit code. What it says on stderr holds no credentials."""
        argv = self.command_line(*args)
        # Our own directory may be a worker's, from which the wrapper must load nothing.
        start = "/" if is_sandboxed(self.directory) else None
        for pause in (*_PAUSES, None):
            done = programs.run(argv, timeout=timeout, env=self._env, stdin=stdin, cwd=start)
            if not (done.exit_code and pause and re.search(_LOST_A_RACE, done.stderr)):
                break
            time.sleep(pause * (0.5 + os.urandom(1)[0] / 256))
        if done.stderr:
            done.stderr = os.fsencode(without_credentials(os.fsdecode(done.stderr)))
        return done

    def __call__(self, *args: str, timeout: float = LOCAL_SECONDS, stdin: bytes = b"") -> str:
        """Run git and return what it prints. A failure is TOOL_FAILED."""
        done = self.attempt(*args, timeout=timeout, stdin=stdin)
        if done.exit_code:
            raise self._failure(args, done)
        return done.text

    def ask(self, *args: str) -> str | None:
        """Run a command whose exit code 1 means "there is none". Return its output, or None."""
        done = self.attempt(*args)
        if done.exit_code not in (0, 1):
            raise self._failure(args, done)
        return None if done.exit_code else done.text

    def commit(self, name: str) -> str | None:
        """Return the SHA of the commit that `name` stands for, if there is one."""
        return self.ask("rev-parse", "--quiet", "--verify", f"{name}^{{commit}}")

    def ref(self, name: str) -> str | None:
        """Do as `commit` for the full name of a ref that is likely not to exist."""
        return None if self._lacks(name) else self.commit(name)

    def refs_in(self, directory: str, placeholders: str, pattern: str = "") -> list[str]:
        """Describe each ref below `directory`, or those of them that match `pattern`."""
        if self._lacks(directory):
            return []
        return self("for-each-ref", f"--format={placeholders}", pattern or directory).splitlines()

    def _lacks(self, name: str) -> bool:
        return self._common_dir is not None and ref_files.rule_out(self._common_dir, name)

    def config(self, blob: str | None = None) -> dict[str, str]:
        """Return the settings in force, or those in a blob such as `HEAD:.gitmodules`, if any."""
        listing = ("config", "--list", "-z")
        text = self.attempt(*listing, f"--blob={blob}").text if blob else self(*listing)
        entries = (entry.partition("\n") for entry in text.split("\0") if entry)
        return {key: value for key, _, value in entries}

    def tags(self, merged_into: str | None = None) -> bytes:
        """List the tags, one to a line: the SHA of its object, a space, and its ref."""
        merged = [f"--merged={merged_into}"] if merged_into else []
        shown = "--format=%(objectname) %(refname)"
        return os.fsencode(self("for-each-ref", shown, *merged, "refs/tags"))

    def reflog(self, ref: str, placeholder: str) -> list[str]:
        """List one field of each reflog entry, newest first: `%H` its commit, `%gs` its reason."""
        shown = ("--no-show-signature", f"--format={placeholder}")
        return self("log", "--walk-reflogs", *shown, ref, "--").splitlines()

    def keep(self, ref: str, sha: str) -> None:
        """Write a ref and fsync it, because the caller may then delete the only other copy."""
        # On macOS git's default method does not flush the drive's cache.
        self(
            *NO_HOOKS,
            "-c",
            "core.fsync=reference",
            "-c",
            "core.fsyncMethod=fsync",
            "update-ref",
            ref,
            sha,
        )

    def origin_url(self) -> str | None:
        """Return origin's URL without credentials. A directory is given as an absolute path."""
        done = self.attempt("remote", "get-url", "origin")
        if done.exit_code and b"No such remote" not in done.stderr:
            raise self._failure(("remote",), done)
        if done.exit_code:
            return None
        if ":" in done.text.partition("/")[0]:
            return without_credentials(done.text)
        return os.path.normpath(os.path.join(self.directory, os.path.expanduser(done.text)))

    def require_working(self) -> None:
        """Raise if git itself is broken, as on macOS until Xcode's licence is accepted.

        That tells a broken git from a bad directory.
        """
        done = Git("/").attempt("--version")
        if done.exit_code:
            raise GIT_UNAVAILABLE(
                f"git does not run: {done.stderr_text}", "Repair or reinstall git."
            )

    def _failure(self, args: tuple[str, ...], done: Finished) -> OrcaError:
        verb = next(word for word in args if word != "-c" and "=" not in word)
        if done.exit_code == _USAGE_EXIT_CODE:  # It may not know an option of ours.
            from node_agent.system.tools import versions

            versions.require_minimum("git", programs.require("git"))
        return TOOL_FAILED(f"git {verb} failed in {self.directory}: {done.stderr_text}")


class Checkout:
    """The top directory of a working tree, and the git directory that its worktrees share."""

    def __init__(self, root: str, common_dir: str, git_dir: str | None = None) -> None:
        if git_dir:
            self.git_dir = git_dir
        self.root = root
        self.common_dir = common_dir
        self._found_commits: set[str] = set()
        self.orchestration_dir = f"{common_dir}/orchestration"
        # With safe.bareRepository=explicit, git does not find a git directory from inside it.
        explicit = {"GIT_DIR": root, "GIT_WORK_TREE": root} if root == common_dir else None
        self.git = Git(root, env=explicit, common_dir=common_dir)

    @cached_property
    def git_dir(self) -> str:
        """This working tree's own git directory."""
        return self.git("rev-parse", "--absolute-git-dir")

    def has_commit(self, sha: str) -> bool:
        """Return whether the commit is here. One that was found is not asked about again."""
        if sha not in self._found_commits and self.git.commit(sha):
            self._found_commits.add(sha)
        return sha in self._found_commits

    def is_on(self, ref: str) -> bool:
        """Return whether this working tree has the branch `ref` checked out."""
        return (
            ref_files.is_checked_out(self.git_dir, ref)
            or self.git.ask("symbolic-ref", "--quiet", "HEAD") == ref
        )

    def open_file(self, path: str) -> BinaryIO:
        """Open a file that git keeps or has written for this repository."""
        return open(path, "rb")

    def fetch_lock(self) -> AbstractContextManager[None]:
        return locks.locked(f"{self.orchestration_dir}/fetch.lock", 2 * FETCH_SECONDS)

    def fetch(self, branch: str, *, follow_tags: bool = False) -> str:
        """Bring `origin/<branch>` up to date, and return its SHA. A failure is TOOL_FAILED.

        Callers that arrive together share one fetch, provided it began after they arrived.
        With `follow_tags`, new tags in the branch's history come too, as with a plain `git fetch`.
        """
        ref = f"refs/remotes/origin/{branch}"
        path = f"{self.orchestration_dir}/fetches.json"
        on_arrival = _read_fetches(path).begun
        with self.fetch_lock():
            fetches = _read_fetches(path)
            if fetches.succeeded.get(branch, 0) <= on_arrival:
                fetches.begun += 1
                durable.write_json(path, fetches, sync=False)
                options = ["--quiet", "--no-prune", "--no-recurse-submodules"]
                options += [] if follow_tags else ["--no-tags"]
                refspec = f"+refs/heads/{branch}:{ref}"
                # A background repack would outlive the call, and slow the workers that follow.
                no_gc = ("-c", "gc.auto=0", "-c", "maintenance.auto=false")
                fetch = (*NO_HOOKS, *no_gc, "fetch", *options, "origin", refspec)
                done = self.git.attempt(*fetch, timeout=FETCH_SECONDS)
                if done.exit_code == 1 and follow_tags:
                    # With `tagOpt = --tags`, a tag that has moved at origin fails the fetch.
                    self.git(*fetch, "--no-tags", timeout=FETCH_SECONDS)
                elif done.exit_code:
                    raise TOOL_FAILED(f"git fetch failed in {self.root}: {done.stderr_text}")
                fetches.succeeded[branch] = fetches.begun
                durable.write_json(path, fetches, sync=False)
        return self.git("rev-parse", "--verify", ref)


class _Fetches(durable.Record):
    """Fetches are numbered as they begin; `succeeded` is each branch's latest good one."""

    is_cache = True

    begun: int = 0
    succeeded: dict[str, int] = {}


def _read_fetches(path: str) -> _Fetches:
    # It is written without fsync, and losing it costs one more fetch.
    return durable.read_if_intact(path, _Fetches) or _Fetches()


def find_checkout(directory: str) -> Checkout:
    """Return the checkout that holds `directory`, or raise TOOL_FAILED with git's reason."""
    git = Git(directory)
    questions = ("--show-toplevel", "--git-common-dir", "--absolute-git-dir")
    try:
        root, common_dir, git_dir = git("rev-parse", *questions).split("\n")
    except OrcaError:
        git.require_working()
        raise
    return Checkout(root, os.path.realpath(os.path.join(directory, common_dir)), git_dir)
