"""Print, as JSON, what the release on PYTHONPATH offers and what it stores.

`surface` has one line for each thing that a user's program can depend on.
"""

import gc
import importlib
import inspect
import json
import pkgutil
import sys

import click
import msgspec

import controller
import node_agent
from controller.cli.app import root as orca_ctl
from node_agent.cli.verbs import root as orca_node
from node_agent.protocol.errors import Code, Exit


def commands(command, path):
    yield path
    for place, argument in enumerate(p for p in command.params if isinstance(p, click.Argument)):
        yield f"{path}: argument {place}"
        if argument.nargs == -1:
            yield f"{path}: argument {place} may be repeated"
    for option in (p for p in command.params if isinstance(p, click.Option)):
        for flag in option.opts + option.secondary_opts:
            yield f"{path} {flag}{'' if option.is_flag or option.count else ' VALUE'}"
    if isinstance(command, click.Group):
        context = click.Context(command)
        for name in command.list_commands(context):
            yield from commands(command.get_command(context, name), f"{path} {name}")


def parameters(function, path):
    for place, parameter in enumerate(inspect.signature(function).parameters.values()):
        yield f"{path}({parameter.name}=)"
        if parameter.kind == parameter.POSITIONAL_OR_KEYWORD:
            yield f"{path}: argument {place} is {parameter.name}"
        if parameter.default is not parameter.empty:
            yield f"{path}: {parameter.name} is optional"


def fields(kind, path):
    """The JSON paths in a value of this type, and the words that each may hold."""
    if isinstance(kind, msgspec.inspect.StructType):
        for field in kind.fields:
            yield f"{path}.{field.encode_name}"
            yield from fields(field.type, f"{path}.{field.encode_name}")
    elif isinstance(kind, msgspec.inspect.LiteralType):
        yield from (f"{path} = {value}" for value in kind.values)
    else:
        inner = [getattr(kind, name, None) for name in ("item_type", "value_type", "type")]
        for member in filter(None, [*inner, *getattr(kind, "types", ())]):
            yield from fields(member, path)


def python_names():
    for name in controller.__all__:
        exported = getattr(controller, name)
        yield name
        for member, value in inspect.getmembers(exported):
            if not member.startswith("_") or member in ("__init__", "__enter__"):
                yield f"{name}.{member}"
                if inspect.isfunction(value):
                    yield from parameters(value, f"{name}.{member}")
        if issubclass(exported, msgspec.Struct):
            yield from fields(msgspec.inspect.type_info(exported), name)


def codes():
    yield from (f"error {c.name} exits {c.exit_code}" for c in gc.get_objects() if type(c) is Code)
    yield from (f"Exit.{name} = {value}" for name, value in vars(Exit).items() if name.isupper())


def stored_formats(parent):
    for kind in parent.__subclasses__():
        described = msgspec.inspect.type_info(kind)
        yield {
            "name": f"{kind.__module__}.{kind.__name__}",
            "is_cache": getattr(kind, "is_cache", False),
            "version": next(f.default for f in described.fields if f.name == "version"),
            "fields": sorted(set(fields(described, ""))),
            "required": [field.encode_name for field in described.fields if field.required],
        }
        yield from stored_formats(kind)


def import_everything():
    for package in (controller, node_agent):
        for module in pkgutil.walk_packages(package.__path__, f"{package.__name__}."):
            if not module.name.endswith("__main__") and not module.name.startswith(
                ("controller.mcp", "controller.ui")
            ):
                importlib.import_module(module.name)


import_everything()
surface = [*commands(orca_ctl, "orca-ctl"), *commands(orca_node, "orca-node")]
surface += [*python_names(), *codes()]
# Its module is not in the same place in every release.
(durable,) = (module for name, module in sys.modules.items() if name.endswith(".durable"))
print(json.dumps({"surface": surface, "stored": list(stored_formats(durable.Record))}))
