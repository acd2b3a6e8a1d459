"""A stand-in for the ORCA desktop app's command line, which follows that app's guide.

It refuses unknown options and worktrees of repositories that were never added. A restart makes
every handle stale. It keeps its terminals' commands, and runs none.
"""

import json

from tests.support import outside

_PROGRAM = """
import argparse, json, os, subprocess, sys

OPTIONS = {
    "status": [],
    "repo add": ["--path"],
    "terminal create": ["--worktree", "--title", "--command"],
    "terminal list": ["--worktree"],
    "terminal show": ["--terminal"],
    "terminal close": ["--terminal"],
}
verb = next(verb for verb in OPTIONS if sys.argv[1:][: len(verb.split())] == verb.split())
parser = argparse.ArgumentParser(allow_abbrev=False)
parser.add_argument("--json", action="store_true", required=True)
for option in OPTIONS[verb]:
    parser.add_argument(option, required=True)
asked = parser.parse_args(sys.argv[1 + len(verb.split()) :])
with open(STATE) as file:
    app = json.load(file)


def answer(**result):
    with open(STATE, "w") as file:
        json.dump(app, file)
    print(json.dumps({"ok": True, "result": result}))
    sys.exit()


def refuse(code):
    print(json.dumps({"ok": False, "error": {"code": code, "message": code}}))
    sys.exit(1)


def row(tab):
    return {"handle": f"term_{app['run']}_{tab}", "tabId": tab, "title": "tmux"}


if verb == "status":
    answer(runtime={"reachable": app["running"]})
if not app["running"]:
    refuse("runtime_unavailable")
if verb == "repo add":
    app["repos"] = sorted({*app["repos"], asked.path})
    answer(repo={"path": asked.path})
if verb == "terminal show":
    for tab in app["tabs"]:
        if row(tab)["handle"] == asked.terminal:
            answer(terminal={**row(tab), "connected": True, "writable": True})
    refuse("terminal_handle_stale")
if verb == "terminal close":
    for tab in app["tabs"]:
        if row(tab)["handle"] == asked.terminal:
            del app["tabs"][tab]
            answer(close={"handle": asked.terminal})
    refuse("terminal_handle_stale")
kind, _, path = asked.worktree.partition(":")
listings = (subprocess.check_output(["git", "-C", r, "worktree", "list"]) for r in app["repos"])
if kind != "path" or not any(f"{path} ".encode() in listing for listing in listings):
    refuse("selector_not_found")
if verb == "terminal list":
    answer(terminals=[row(tab) for tab, its in app["tabs"].items() if its["worktree"] == path])
tab = os.urandom(4).hex()
app["tabs"][tab] = {"worktree": path, "title": asked.title, "command": asked.command}
answer(terminal=row(tab))
"""


class FakeOrcaApp:
    def __init__(self, machine, program):
        empty = {"running": True, "run": 0, "repos": [], "tabs": {}}
        self._file = machine.write("orca-app.json", json.dumps(empty))
        header = f"#!{outside.PYTHON} -IS\nSTATE = {str(self._file)!r}"
        self.program = machine.add_program(program, f"{header}\n{_PROGRAM}")

    def __getitem__(self, name):
        return json.loads(self._file.read_text())[name]

    def set(self, **changes):
        self._file.write_text(json.dumps(json.loads(self._file.read_text()) | changes))

    def restart(self):
        self.set(running=True, run=self["run"] + 1)
