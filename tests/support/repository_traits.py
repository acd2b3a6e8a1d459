"""Giving a test project what real ones have: Git LFS, submodules, git-crypt, husky's hooks."""

from tests.support import repositories

# What husky's `prepare` script does: it generates ignored hooks that call the tracked ones.
INSTALL_HUSKY = (
    "mkdir -p .husky/_ && echo '*' > .husky/_/.gitignore && : > .husky/_/husky.sh && "
    "git config core.hooksPath .husky"
)


def push(pm, project):
    """Push the current branch, if there is an origin."""
    if pm.git(project, "remote"):
        pm.git(project, "push", "-q", "origin", "HEAD")


def add_lfs(pm, project, files):
    """Keep `*.bin` in Git LFS, and commit and push `files`. Only this checkout is configured."""
    pm.git(project, "lfs", "install", "--local")
    attributes = "*.bin filter=lfs diff=lfs merge=lfs -text\n"
    pm.write(project / ".gitattributes", attributes, append=True)
    sha = repositories.commit(pm, project, files, "Add large files")
    push(pm, project)
    return sha


def add_submodule(sandbox, project, path="vendor/lib", name="lib", files=None):
    """Commit and push a submodule. Returns a separate checkout of it, with its own origin."""
    pm = sandbox.pm
    library = repositories.make_project(sandbox, name, files or {"lib.txt": "A library.\n"})
    origin = pm.git(library, "remote", "get-url", "origin")
    pm.git(project, "-c", "protocol.file.allow=always", "submodule", "add", "-q", origin, path)
    pm.git(project, "commit", "-qm", f"Add {path}")
    push(pm, project)
    return library


def allow_local_submodules(machine):
    """git fetches no submodule from a directory unless told to, and tests' origins are such."""
    machine.git(machine.home, "config", "--global", "protocol.file.allow", "always")


def add_git_crypt(pm, project, files):
    """Encrypt `*.secret`, and commit and push `files`. Returns the path of the exported key."""
    key = pm.home / f"{project.name}.key"
    pm.git(project, "crypt", "init")
    pm.git(project, "crypt", "export-key", key)
    pm.write(project / ".gitattributes", "*.secret filter=git-crypt diff=git-crypt\n", append=True)
    repositories.commit(pm, project, files, "Add secrets")
    push(pm, project)
    return key


def add_husky_hook(pm, project, name, script):
    """Commit and push a hook that, like husky's, fails until INSTALL_HUSKY has run beside it."""
    text = f'#!/bin/sh\n. "$(dirname "$0")/_/husky.sh"\n{script}\n'
    pm.write(project / ".husky" / name, text).chmod(0o755)
    repositories.commit(pm, project, {}, f"Add a {name} hook")
    push(pm, project)
