"""What an agent is shown: described arguments, small replies, and hints in terms of tools."""

import msgspec
import pytest

from controller.fleet.survey import FleetStatus, NodeView
from controller.mcp import compact, hints, next_steps
from controller.mcp.server import TOOLS
from node_agent.protocol import attention
from node_agent.protocol.status import Machine
from node_agent.protocol.workers import WorkerStatus

PROSE = "I have changed the parser, so that it reads the day first.\n" * 40
STATES = {
    "working": {"activity": "working", "current_step": f"Bash: {PROSE}"},
    "asking": {"activity": "needs_input", "question": PROSE, "question_id": "0123abcd"},
    "failing": {"activity": "idle", "reported": "done", "verify_failure": "`make` exited 2"},
    "done": {"activity": "idle", "reported": "done", "verified": True},
}


def test_every_argument_has_a_description():
    assert [
        f"{tool.name}({name})"
        for tool in TOOLS.values()
        for name, argument in tool.schema()["properties"].items()
        if not argument.get("description")
    ] == []


def worker(number, node, state):
    job = WorkerStatus(
        node=node,
        session=f"fix-the-parser-{number}",
        job_id=f"job-{number}",
        state="running",
        backend="claude-code",
        commits_ahead=2,
        last_message=PROSE,
        latest_line="✻ Pondering… (esc to interrupt)",
        log_tail=["╭─────╮", "✻ Pondering…"],
        repository="app",
        changed_files=["README.md"],
        **STATES[state],
    )
    attention.assess(job)
    return job


def test_a_worker_that_failed_its_check_is_sent_a_message():
    assert next_steps.for_job(worker(1, "gpu1", "failing"))["tool"] == "orca_send"


def node_view(name, jobs):
    sizes = {f: 500 << 30 for f in Machine.__struct_fields__ if f.endswith("_bytes")}
    machine = Machine(node=name, host=name, hostname=name, cores=64, load=(1, 1, 1), **sizes)
    return NodeView(node=name, jobs=jobs, machine=machine)


@pytest.mark.parametrize(
    ("states", "next_tool"),
    [
        (["working"] * 10, "orca_wait"),
        (["done"] * 10, "orca_diff"),
        (["asking"] * 10, "orca_answer"),
        (["done", "working"] * 4 + ["asking"] * 2, "orca_answer"),
    ],
)
def test_the_status_of_ten_workers_fits_in_2500_characters(states, next_tool):
    names = ["gpu1", "gpu2"]
    jobs = [worker(number, names[number % 2], state) for number, state in enumerate(states)]
    found = FleetStatus(node_view(name, jobs[at::2]) for at, name in enumerate(names))

    reply = compact.status(found, True, whole_tails=False)

    text = msgspec.json.encode(reply).decode()
    assert len(text) <= 2500
    assert text.count("I have chang") == text.count('"commits_ahead":2') == 10
    assert "Pondering" not in text
    assert reply["next"]["tool"] == next_tool
    step = reply["next"]
    TOOLS[next_tool].check(step["arguments"] | ({step["add"]: "yes"} if "add" in step else {}))


@pytest.mark.parametrize(
    ("hint", "for_tools"),
    [
        ("List them: orca-ctl status", "List them: orca_status"),
        ("Say which: -n gpu1", "Say which: host gpu1"),
        (
            "Wait for it, or: orca-ctl cleanup lr0.1 --force-with-reason 'WHY'",
            "Wait for it, or: orca_cleanup (lr0.1 force_with_reason 'WHY')",
        ),
        (
            "Run `orca-ctl provision -n gpu1` here, or add --provision to spawn.",
            "Run `orca-ctl provision -n gpu1` here, or add provision to spawn.",
        ),
        ("orca-ctl wait fix && orca-ctl land fix", "orca_wait (fix) && orca_land (fix)"),
        ("Run: git push --force", "Run: git push --force"),
    ],
)
def test_hints_name_tools_and_leave_the_users_commands(hint, for_tools):
    assert hints.for_tools(hint, TOOLS) == for_tools
