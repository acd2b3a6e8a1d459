"""A stand-in for GitHub's `gh pr list` and `gh repo view`, which follows their manual.

It lists only open pull requests unless given `--state`, `--head` matches forks too, it prints only
the fields that `--json` names and refuses unknown ones, and it exits 4 when not logged in.
"""

import json

from tests.support import outside

_PROGRAM = """
import argparse, json, os, subprocess, sys

parser = argparse.ArgumentParser()
parser.add_argument("noun", choices=["pr", "repo"])
parser.add_argument("verb", choices=["list", "view"])
parser.add_argument("--repo")
parser.add_argument("--head")
parser.add_argument("--state", default="open", choices=["open", "closed", "merged", "all"])
parser.add_argument("--json", required=True)
asked = parser.parse_args()
if TOKEN and os.environ.get("GH_TOKEN") != TOKEN:
    print("To get started with GitHub CLI, please run:  gh auth login", file=sys.stderr)
    sys.exit(4)
remotes = subprocess.run(["git", "remote"], capture_output=True, text=True)
if remotes.returncode:
    sys.exit(f"failed to run git: {remotes.stderr}")
# Without --repo, gh prefers the remote `upstream` to `origin`.
in_fork = FORK_OWNER and "upstream" not in remotes.stdout.split()
if asked.noun == "repo":
    parent = {"name": "app", "owner": {"login": "team"}} if in_fork else None
    url = f"https://forge.invalid/{FORK_OWNER if in_fork else 'team'}/app"
    print(json.dumps({"url": url, "parent": parent}))
    sys.exit()
if in_fork and asked.repo != "https://forge.invalid/team/app":
    PULLS = "[]"
known = "createdAt headRefName headRefOid headRepositoryOwner isCrossRepository number state url"
for name in asked.json.split(","):
    if name not in known.split():
        sys.exit(f'Unknown JSON field: "{name}"')
print(json.dumps([
    {name: pull[name] for name in asked.json.split(",")}
    for pull in json.loads(PULLS)
    if asked.state in ("all", pull["state"].lower()) and asked.head in (None, pull["headRefName"])
]))
"""


def pull(number, state, branch, head, *, fork=False, owner="other", created="2001-01-01T00:00:00Z"):
    return {
        "number": number,
        "state": state,
        "headRefName": branch,
        "headRefOid": head,
        "isCrossRepository": fork,
        "headRepositoryOwner": {"login": owner if fork else "team"},
        "createdAt": created,
        "url": f"https://forge.invalid/team/app/pull/{number}",
    }


def install(machine, *pulls, token=None, fork_owner=None):
    """Put a `gh` that knows these pull requests on the machine's PATH.

    They belong to team/app. With `fork_owner`, origin is that account's fork of it.
    """
    settings = f"PULLS = {json.dumps(pulls)!r}\nTOKEN = {token!r}\nFORK_OWNER = {fork_owner!r}"
    machine.add_program("gh", f"#!{outside.PYTHON} -IS\n{settings}\n{_PROGRAM}")
