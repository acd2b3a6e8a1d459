"""A spawn that was authorised earlier, and a launch, start with no controller connected."""

import json
import sys

import msgspec

from node_agent.protocol.dispatch import Spawn
from node_agent.protocol.repos import Repo
from node_agent.protocol.spawn_options import SpawnOptions
from tests.support import outside
from tests.support.machines import OPEN_POLICY
from tests.support.workers import IDLE
from tests.workers.test_receipts import receipt

STEPS = """
import sys
import msgspec
from node_agent.jobs import commands
from node_agent.protocol.dispatch import Spawn
from node_agent.protocol.errors import OrcaError
from node_agent.protocol.frames import NodeSettings
from node_agent.protocol.jobs import Launch, LaunchOptions
from node_agent.system.context import Context, NoPeer
from node_agent.workers import spawn

step, stored = sys.argv[1:]
context = Context(NodeSettings(name="local"), NoPeer())
if step == "authorise":
    request = msgspec.json.decode(stored, type=Spawn)
    authorised = spawn.authorise(request, spawn.CloneSource(request, context), context)
    print(msgspec.json.encode(authorised).decode())
elif step == "launch":
    request = Launch(operation_id="2", session="job", command=stored, options=LaunchOptions())
    print(commands.start(request, context, spawn.undo)[1])
else:
    authorised = msgspec.json.decode(stored, type=spawn.AuthorisedSpawn)
    source = spawn.CloneSource(authorised.request, context)
    try:
        print(spawn.admit_and_start(authorised, source, context).repeated)
    except OrcaError as error:
        print(error.code)
"""


def test_each_step_runs_once_in_a_process_of_its_own(site):
    def take(step, stored):
        env = {"PYTHONPATH": str(outside.CHECKOUT)}
        return site.node.run(sys.executable, "-c", STEPS, step, stored, env=env).stdout.strip()

    origin = site.pm.git(site.project, "remote", "get-url", "origin").removesuffix(".git")
    request = Spawn(
        operation_id="1",
        spawn_id="1",
        session="fix",
        options=SpawnOptions(branch="fix", backend="custom", command=IDLE),
        repo=Repo(origin, str(site.root), "main", site.pm.git(site.root, "rev-parse", "HEAD")),
        receipt=receipt(),
    )
    stored = take("authorise", msgspec.json.encode(request).decode())
    site.assert_workers(0)

    closed = {**OPEN_POLICY, "hosts": {"claude-code": ["codex"]}}
    site.node.policy_file.write_text(json.dumps(closed))
    assert take("start", stored) == "POLICY_DENIED"
    site.node.policy_file.write_text(json.dumps(OPEN_POLICY))
    assert [take("start", stored), take("start", stored)] == ["False", "True"]
    assert [take("launch", IDLE), take("launch", IDLE)] == ["False", "True"]

    jobs = site.pm.ctl_json("status", "-n", "local")["jobs"]
    assert {job["session"]: job["state"] for job in jobs} == {"fix": "running", "job": "running"}
