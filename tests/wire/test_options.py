"""Each option of spawn and launch is declared once, and every way in follows that declaration."""

import inspect
from typing import Annotated

import click
import msgspec
import pytest

from controller import Node, OrcaError
from controller.cli.jobs import launch
from controller.cli.spawn import spawn
from controller.mcp.job_tools import orca_launch
from controller.mcp.worker_tools import orca_spawn
from node_agent.cli.verbs import root as orca_node
from node_agent.protocol.jobs import LaunchOptions
from node_agent.protocol.options import Option, check_declared_limits, declared
from node_agent.protocol.spawn_options import SpawnOptions
from node_agent.workers.agents import plan


@pytest.mark.parametrize(
    ("kind", "method", "others"),
    [
        (SpawnOptions, Node.spawn, {"session"}),
        (LaunchOptions, Node.launch, {"session", "command", "watch_seconds", "queue_seconds"}),
    ],
)
def test_the_python_signature_has_every_option_with_its_default(kind, method, others):
    parameters = inspect.signature(method).parameters
    assert set(parameters) - {"self", *others} == set(kind.__struct_fields__)
    for field in declared(kind):
        default = parameters[field.name].default
        if isinstance(field.default, list | dict):
            assert not default, field.name
        elif field.default is msgspec.NODEFAULT:
            assert default is inspect.Parameter.empty, field.name
        else:
            assert default == field.default, field.name


@pytest.mark.parametrize(
    ("kind", "command", "tool"),
    [(SpawnOptions, spawn, orca_spawn), (LaunchOptions, launch, orca_launch)],
)
def test_both_command_lines_and_mcp_offer_every_option(kind, command, tool):
    def flags(of):
        return {p.opts[0]: p.help for p in of.params if isinstance(p, click.Option)}

    for field in declared(kind):
        option = field.option
        assert flags(command)[option.flag].startswith(option.help)
        assert (option.flag in flags(orca_node.commands[command.name])) != option.pm_only
        assert tool.schema()["properties"][field.name]["description"] == option.help


@pytest.mark.parametrize(("gpus", "message"), [(-1, "at least 0"), (1025, "at most 1024")])
def test_a_number_past_its_declared_limit_is_refused_by_its_flag(gpus, message):
    with pytest.raises(OrcaError, match=f"--gpus must be {message}"):
        check_declared_limits(LaunchOptions(gpus=gpus))


def test_a_new_option_is_stored_beside_the_spec_and_kept_by_a_resume(monkeypatch):
    class Later(SpawnOptions, kw_only=True):
        rounds: Annotated[int, Option("--rounds N", "How many.")] = 1

    workspace = plan.Workspace(
        worktree="/w", main_checkout="/m", git_common_dir="/g", branch="node-a/b", base_branch="m"
    )
    first = Later(
        branch="b", backend="codex", model="m", rounds=3, prompt="task", remote_env={"A": "secret"}
    )
    data = msgspec.json.encode(plan.AgentPlan.of(first, workspace, None))
    assert msgspec.json.decode(data)["spec"] == {"backend": "codex", "model": "m"}
    assert b"secret" not in data
    assert b"task" not in data
    stored = msgspec.json.decode(data, type=plan.AgentPlan)
    assert stored.options == SpawnOptions(branch="b", backend="codex", model="m")

    monkeypatch.setattr(plan, "SpawnOptions", Later)
    again = stored.options_for_resume(Later(branch="b", backend="zcode", resume=True))
    assert again == Later(branch="b", backend="zcode", resume=True, rounds=3)
