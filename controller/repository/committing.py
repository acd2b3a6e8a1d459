"""Making commits as the user would: with their identity, their signature and their commit-msg hook.

No ref, index or file of theirs changes.
"""

import os
import re

from controller.repository.user_hooks import run_hook
from node_agent.protocol.landing import COMMIT_REFUSED
from node_agent.system.store import durable
from node_agent.system.store.text import path_as_text
from node_agent.system.tools import git_bundle
from node_agent.system.tools.git import Checkout, Git

# Long enough to type a passphrase or to touch a hardware key.
_SIGNING_SECONDS = 300


def make_commit(
    home: Checkout, tree: str, parents: list[str], message: str, author_of: str | None = None
) -> str:
    """Write a commit and return its SHA. With `author_of`, it keeps that commit's author."""
    identity = {
        name: value
        for name, value in os.environ.items()
        if re.fullmatch(r"GIT_(AUTHOR|COMMITTER)_(NAME|EMAIL)", name)
    }
    if author_of:
        author = describe(home.git, author_of, "%an%x00%ae%x00%aI").split("\0")
        names = ("GIT_AUTHOR_NAME", "GIT_AUTHOR_EMAIL", "GIT_AUTHOR_DATE")
        identity.update(zip(names, author, strict=True))
    git = Git(home.root, env={"GIT_DIR": home.git_dir, **identity})
    # Unlike `git commit`, commit-tree does not read this setting.
    options = ["-S"] if git.ask("config", "--bool", "commit.gpgSign") == "true" else []
    for parent in parents:
        options += ["-p", parent]
    text = _approved_message(home, message)
    done = git.attempt("commit-tree", *options, tree, stdin=text, timeout=_SIGNING_SECONDS)
    if done.exit_code:
        raise COMMIT_REFUSED(
            f"git could not make the commit: {done.stderr_text}",
            f"Make `git commit` work in {path_as_text(home.root)}, and repeat the command. "
            "A signing key must be unlocked, or able to ask for its passphrase through an agent.",
        )
    return done.text


def describe(git: Git, commit: str, placeholders: str) -> str:
    """Return the fields of one commit that `placeholders` name, as in `git log --format`."""
    return git("log", "-1", "--no-show-signature", f"--format={placeholders}", commit, "--")


def _approved_message(home: Checkout, message: str) -> bytes:
    """Return the message as the commit-msg hook leaves it. The hook may also refuse it."""
    with git_bundle.scratch_path(home) as path:
        durable.write_file(path, os.fsencode(f"{message.strip()}\n"))
        if objection := run_hook(home, "commit-msg", path):
            subject = path_as_text(message.partition("\n")[0])
            raise COMMIT_REFUSED(
                f"your commit-msg hook refused the message {subject!r}: {objection}",
                "Have the worker reword its commits, or use `orca-ctl collect` and merge by hand.",
            )
        with open(path, "rb") as file:
            return file.read()
