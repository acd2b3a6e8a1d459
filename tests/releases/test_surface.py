"""All that release 0.1 offered is still offered, and all that it stored still has its shape."""

import json
import subprocess
import sys
from functools import cache
from pathlib import Path

import anyio
from mcp import Client, StdioServerParameters

from tests.support import outside, release_0_1

# Only a sandboxed worker's record is written as version 2. The other tests here have release 0.1
# read an ordinary worker's.
INTENDED_DIFFERENCES = {"node_agent.workers.record.WorkerRecord": ["its version differs"]}


@cache
def describe(checkout):
    script = Path(__file__).with_name("describe_release.py")
    return json.loads(
        subprocess.check_output([sys.executable, script], env={"PYTHONPATH": checkout})
    )


def test_every_command_flag_python_name_field_and_code_is_still_there():
    released = set(describe(release_0_1.checkout())["surface"])
    assert {"orca-ctl stop --grace VALUE", "Node.spawn(backend=)", "JobStatus.percent"} <= released
    assert sorted(released - set(describe(outside.CHECKOUT)["surface"])) == []


def test_every_mcp_tool_takes_what_it_took_and_demands_no_more(pm):
    async def input_schemas(program):
        server = StdioServerParameters(command=program, args=["mcp"], env=pm.env, cwd=pm.home)
        async with Client(server) as client:
            return {tool.name: tool.input_schema for tool in (await client.list_tools()).tools}

    release_0_1.add_to(pm)
    released = anyio.run(input_schemas, release_0_1.PROGRAM)
    present = anyio.run(input_schemas, "orca-ctl")

    assert "orca_spawn" in released
    for name, schema in released.items():
        assert schema.get("properties", {}).keys() <= present[name].get("properties", {}).keys()
        assert set(present[name].get("required", [])) <= set(schema.get("required", [])), name


def differences(released, present):
    """What would keep one of the two releases from reading a file that the other wrote."""
    lost = set(released["fields"]) - set(present["fields"])
    with_fixed_words = {line.partition(" = ")[0] for line in released["fields"] if " = " in line}
    new_words = {
        line
        for line in set(present["fields"]) - set(released["fields"])
        if line.partition(" = ")[0] in with_fixed_words
    }
    found = [f"lost {line}" for line in lost]
    found += [f"demands {name}" for name in set(present["required"]) - set(released["required"])]
    if not present["is_cache"]:  # Release 0.1 does without a cache that it cannot read.
        found += [f"0.1 cannot read {line}" for line in new_words]
    return found + ["its version differs"] * (present["version"] != released["version"])


def test_every_stored_format_can_be_read_by_both_releases():
    present = describe(outside.CHECKOUT)["stored"]
    released_formats = describe(release_0_1.checkout())["stored"]
    assert len(released_formats) > 25
    for released in released_formats:
        # Classes may be renamed or moved, so a format is known by its fields.
        nearest = min((differences(released, candidate) for candidate in present), key=len)
        assert nearest == INTENDED_DIFFERENCES.get(released["name"], []), released["name"]
