"""`wait --any` with no names."""

import json

from controller import Fleet
from tests.support.events import await_written
from tests.support.workers import Site


def outcomes(reply):
    return [(waited["session"], waited["outcome"]) for waited in reply["jobs"]]


def test_each_thing_is_returned_once_even_beside_a_dead_node(local, project):
    pm = local
    pm.configure("dead", enabled=True)

    def wait(code):
        return outcomes(pm.ctl_json("wait", "--any", "--timeout", "0", code=code))

    for name, command in {"history": "true", "broken": "exit 1", "seen": "exit 1"}.items():
        pm.ctl("launch", name, "-n", "local", "--", command)
        await_written(pm, name, "started", "done" if command == "true" else "failed")
    pm.ctl("status", "seen", "-n", "local", "--dismiss")
    assert wait(2) == [("broken", "failed")]
    assert wait(124) == []

    pm.ctl("launch", "between", "-n", "local", "--", "true")
    await_written(pm, "between", "started", "done")
    with open("/dev/full", "w") as nowhere:  # What could not be shown is still to be shown.
        pm.ctl("wait", "--any", "--json", stdout=nowhere, code=1)
    assert wait(0) == [("between", "done")]

    waiting = pm.start("orca-ctl", "wait", "--any", "--json")
    report = """echo '{{"status": "blocked", "blocker": "{}"}}' > .orca-worker/STATUS.json"""
    again = f"until [ -e ~/go ]; do sleep 0.1; done; {report.format('two')}; exec sleep 600"
    Site(pm, pm, project).spawn("fix", command=f"{report.format('one')}; {again}")
    assert outcomes(json.loads(waiting.communicate(timeout=60)[0])) == [("fix", "blocked")]
    pm.write("go", "")
    with pm.in_process():
        (waited,) = Fleet().wait(any_one=True, timeout_seconds=60).jobs
    assert waited.job.needs_you.message == "two"
    assert "nothing new" in pm.ctl("wait", "--any", "--timeout", "0", code=124).stdout

    assert "wait --any" in pm.ctl("wait", code=64).stderr
    pm.ctl("wait", "--any", "-n", "dead", code=65)
