"""A stand-in for GitHub's `gh pr list`, which follows its manual.

It lists only open pull requests unless given `--state`, `--head` matches forks too, it prints only
the fields that `--json` names and refuses unknown ones, and it exits 4 when not logged in.
"""

import json

from tests.support import outside

_PROGRAM = """
import argparse, json, os, sys

parser = argparse.ArgumentParser()
parser.add_argument("noun", choices=["pr"])
parser.add_argument("verb", choices=["list"])
parser.add_argument("--head")
parser.add_argument("--state", default="open", choices=["open", "closed", "merged", "all"])
parser.add_argument("--json", required=True)
asked = parser.parse_args()
if TOKEN and os.environ.get("GH_TOKEN") != TOKEN:
    print("To get started with GitHub CLI, please run:  gh auth login", file=sys.stderr)
    sys.exit(4)
known = "createdAt headRefName headRefOid isCrossRepository number state url".split()
for name in asked.json.split(","):
    if name not in known:
        sys.exit(f'Unknown JSON field: "{name}"')
print(json.dumps([
    {name: pull[name] for name in asked.json.split(",")}
    for pull in json.loads(PULLS)
    if asked.state in ("all", pull["state"].lower()) and asked.head in (None, pull["headRefName"])
]))
"""


def pull(number, state, branch, head, *, fork=False, created="2001-01-01T00:00:00Z"):
    return {
        "number": number,
        "state": state,
        "headRefName": branch,
        "headRefOid": head,
        "isCrossRepository": fork,
        "createdAt": created,
        "url": f"https://forge.invalid/team/app/pull/{number}",
    }


def install(machine, *pulls, token=None):
    """Put a `gh` that knows these pull requests on the machine's PATH."""
    settings = f"PULLS = {json.dumps(pulls)!r}\nTOKEN = {token!r}"
    machine.add_program("gh", f"#!{outside.PYTHON} -IS\n{settings}\n{_PROGRAM}")
