"""Git repositories for tests."""


def make_project(sandbox, name="project", files=None, branch="main"):
    """A checkout in the PM's home with one pushed commit. Its origin is a bare repository."""
    pm = sandbox.pm
    origin = sandbox.root / "origins" / f"{name}.git"
    checkout = pm.home / name
    for path in (origin, checkout):
        pm.run("git", "init", "-q", *(["--bare"] if path == origin else []), path)
        pm.git(path, "symbolic-ref", "HEAD", f"refs/heads/{branch}")  # `init -b` needs git 2.28.
    pm.git(checkout, "remote", "add", "origin", origin)
    commit(pm, checkout, files or {"README.md": "A project.\n"})
    pm.git(checkout, "push", "-qu", "origin", branch)
    return checkout


def clone(pm, checkout, node):
    """Clone the checkout's origin into a node's home, and record it as the node's `remote_root`."""
    root = node.home / checkout.name
    node.run("git", "clone", "-q", pm.git(checkout, "remote", "get-url", "origin"), root)
    pm.configure(node.name, remote_root=root)
    return root


def commit(machine, repository, files, message="Change files"):
    """Write `files` (path to content), commit them, and return the commit's SHA."""
    for path, content in files.items():
        machine.write(repository / path, content)
    machine.git(repository, "add", "-A")
    machine.git(repository, "commit", "-qm", message)
    return machine.git(repository, "rev-parse", "HEAD")
