"""A backend without hooks takes one entry, and nothing else."""

import json
import shutil
import sys
from pathlib import Path

import msgspec

from node_agent.protocol.backends import SPECS, BackendSpec
from node_agent.system.config import policy
from tests.support import outside, repositories
from tests.support.machines import OPEN_POLICY
from tests.support.waiting import wait_until
from tests.support.workers import spawn_words

ENTRY = (
    'BackendSpec(name="my-agent", aliases=("mine",), programs=("myagent",), task_from="argument",'
    ' arguments=("--",), login=LoginCheck(("whoami",), "myagent login")),'
)
PROGRAM = """
case $1 in --version) echo 1.0; exit;; whoami) exit 1;; esac
printf '%s\\n' "$@" > partial && mv partial arguments
"""
PRINT_POLICY = """
import json
from node_agent.system.config import policy
from node_agent.system.process import harness
print(json.dumps([policy.built_in().hosts, harness.of_program("/usr/bin/myagent")]))
"""


def copy_with_entry(directory):
    for part in ("controller", "node_agent"):
        shutil.copytree(outside.CHECKOUT / part, directory / part)
    (directory / "build").mkdir()
    shutil.copy(outside.CHECKOUT / "build/node-pins.txt", directory / "build")
    table = directory / "node_agent/protocol/backends.py"
    table.write_text(table.read_text().replace("\n)\nSPECS =", f"\n    {ENTRY}\n)\nSPECS ="))
    return directory


def test_one_entry_reaches_the_policy_help_probe_doctor_and_spawn(pm, node, project):
    env = {"PYTHONPATH": str(copy_with_entry(pm.directory / "release"))}
    repositories.clone(pm, project, node)
    node.add_program("myagent", PROGRAM)

    def ctl(*words):
        return pm.run(sys.executable, "-m", "controller", *words, cwd=project, env=env)

    hosts, recognised = pm.run(sys.executable, "-c", PRINT_POLICY, env=env).json
    assert (hosts["my-agent"], recognised) == (["my-agent"], "my-agent")
    # Whatever launched pytest is the PM here, so it gets what a person at a terminal would.
    as_a_person = OPEN_POLICY | {"hosts": dict.fromkeys(OPEN_POLICY["hosts"], hosts["terminal"])}
    for machine in (pm, node):
        machine.write(machine.config_dir / policy.FILE, json.dumps(as_a_person))

    ctl("provision", "-n", node.name)
    assert "my-agent" in "".join(ctl("spawn", "--help").stdout.split())
    assert ctl("probe", "-n", node.name, "--json").json["backends"]["my-agent"].endswith("/myagent")
    assert "myagent login" in ctl("doctor", "-n", node.name, "--json").stdout
    words = spawn_words(node, "fix", "--prompt", "x", "--model", "m", backend="mine", command=None)
    arguments = Path(ctl(*words, "--json").json["worktree"], "arguments")
    wait_until(arguments.exists)
    assert arguments.read_text().startswith("--model=m\n--\nDo the task in ")


def test_every_spec_is_plain_data():
    for spec in SPECS.values():
        assert msgspec.json.decode(msgspec.json.encode(spec), type=BackendSpec) == spec
