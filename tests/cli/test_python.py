"""The Python client as the manual presents it."""

import inspect
import pickle
import re
import sys

import pytest

import controller
from controller import Node, OrcaError
from tests.support import outside
from tests.support.nvidia_smi import FakeGpus

PAGE = outside.CHECKOUT / "docs/mcp-and-python.md"
METHODS = {name: method for name, method in inspect.getmembers(Node) if not name.startswith("_")}


def test_every_method_is_documented_and_typed_with_exported_names():
    standard = {"None", "Callable", "Mapping", "Sequence", "Literal", "PathLike"}
    for name, method in METHODS.items():
        signature = inspect.signature(method)
        assert method.__doc__, name
        assert f"`{name}`" in PAGE.read_text(), name
        hints = [p.annotation for p in list(signature.parameters.values())[1:]]
        hints.append(signature.return_annotation)
        assert signature.empty not in hints, name
        assert set(re.findall(r"\b[A-Z]\w+", str(hints))) <= {*controller.__all__, *standard}, name


def test_only_what_is_listed_can_be_imported():
    names = {}
    exec("from controller import *", names)
    assert set(names) - {"__builtins__"} == set(controller.__all__)
    with pytest.raises(ImportError):
        from controller import Connection  # noqa: F401


def test_a_failure_carries_its_code_and_the_client_goes_on(local_client):
    with pytest.raises(OrcaError) as raised:
        local_client.read("absent")
    error = pickle.loads(pickle.dumps(raised.value))
    assert (error.code, error.exit_code) == ("NOT_FOUND", controller.Exit.REFUSED)
    assert isinstance(local_client.ls(), controller.Listing)


def test_the_manuals_sweep_runs_each_value_on_a_free_gpu(pm, node):
    example, _ = re.findall(r"```python\n(.*?)```", PAGE.read_text(), re.DOTALL)
    assert len([line for line in example.splitlines() if line]) <= 10
    FakeGpus(node, 3).add_process(0, pid=1)
    node.add_program("python", 'sleep 1; echo "lr $3 on $CUDA_VISIBLE_DEVICES"')
    node.write("model/train.py", "")

    shown = pm.run(sys.executable, "-c", example, env={"PYTHONPATH": outside.CHECKOUT}).stdout

    ran = re.findall(r"succeeded lr (\S+) on (\S+)", shown)
    assert sorted(rate for rate, _ in ran) == ["1e-3", "1e-4", "3e-3", "3e-4"]
    assert {gpu for _, gpu in ran} == {"1", "2"}


def test_the_manuals_fleet_example_queues_for_a_gpu(pm, node):
    _, example = re.findall(r"```python\n(.*?)```", PAGE.read_text(), re.DOTALL)
    FakeGpus(node, 2)
    node.write("train.sh", "#!/bin/sh\n")
    (node.home / "train.sh").chmod(0o755)

    shown = pm.run(sys.executable, "-c", example, env={"PYTHONPATH": outside.CHECKOUT}).stdout

    assert shown.count(f"chose {node.name}: ") == shown.count(f" {node.name} done") == 4
