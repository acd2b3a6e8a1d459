"""The click flags of an options struct, for both orca-ctl and orca-node."""

from collections.abc import Callable, Sequence
from typing import Any, TypeVar, get_args, get_origin

import click
from msgspec import NODEFAULT, Struct

from node_agent.protocol import each
from node_agent.protocol.errors import USAGE
from node_agent.protocol.options import Declared, declared

F = TypeVar("F", bound=Callable[..., Any])


def of(kind: type[Struct], *, on_node: bool = False) -> Callable[[F], F]:
    """Give a command one flag for each option. A flag that is left out has the value None."""

    def decorate(function: F) -> F:
        for field in reversed(declared(kind)):
            if not (on_node and field.option.pm_only):
                function = _flag(field)(function)
        return function

    return decorate


def given(values: dict[str, Any]) -> dict[str, Any]:
    """Return the values of the flags that were not left out."""
    return {name: value for name, value in values.items() if value is not None}


def parse_variables(_context: object, flag: click.Parameter, words: Sequence[str]) -> Any:
    """A click callback that turns NAME=VALUE words into a dict."""
    if not all("=" in word for word in words):
        raise USAGE(f"{flag.opts[0]} takes NAME=VALUE, and one has no =")
    return dict(word.split("=", 1) for word in words)


def parse_lists(_context: object, _flag: click.Parameter, words: Sequence[str]) -> Any:
    """A click callback that turns NAME=V1,V2 words into a dict of lists."""
    return each.parse(words)


def _flag(field: Declared) -> Callable[[F], F]:
    flag, _, metavar = field.option.usage.partition(" ")
    text = field.option.help
    settings: dict[str, Any] = {"metavar": metavar, "required": field.default is NODEFAULT}
    if field.type is bool:
        settings = {"is_flag": True, "default": None}
    elif get_origin(field.type) in (list, dict):
        callback = parse_variables if get_origin(field.type) is dict else None
        has_lists = field.type == dict[str, list[str]]
        settings |= {"multiple": True, "callback": parse_lists if has_lists else callback}
        text += " Can be repeated."
    else:
        settings["type"] = (get_args(field.type) or [field.type])[0]  # The T of `T | None`.
        if field.default not in (None, "", NODEFAULT):
            text += f"  [default: {field.default}]"
    return click.option(flag, field.name, help=text, **settings)
