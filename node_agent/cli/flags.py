"""Flags made from the fields of a struct, so that they cannot drift from the protocol."""

from collections.abc import Callable, Collection
from typing import Any, TypeVar, get_origin

import click
import msgspec

from node_agent.protocol.errors import USAGE
from node_agent.system.option_flags import parse_variables

S = TypeVar("S", bound=msgspec.Struct)
F = TypeVar("F", bound=Callable[..., Any])

# Where orca-ctl's flag is not simply the field's name.
_SPELLINGS = {
    "backend": "worker-backend",
    "grace_seconds": "grace",
    "timeout_seconds": "timeout",
}


def of(kind: type[msgspec.Struct], *, without: Collection[str] = ()) -> Callable[[F], F]:
    def decorate(function: F) -> F:
        for field in reversed(msgspec.structs.fields(kind)):
            if field.name not in without:
                function = _option(field)(function)
        return function

    return decorate


def build(kind: type[S], given: dict[str, Any]) -> S:
    """Build the struct from the flags. A flag that was left out takes the field's default."""
    fields = {name: value for name, value in given.items() if value not in (None, ())}
    try:
        return msgspec.convert(fields, kind, strict=False)
    except msgspec.ValidationError as error:
        raise USAGE(str(error).replace("$.", ""), "See --help.") from error


def _option(field: msgspec.structs.FieldInfo) -> Callable[[F], F]:
    flag = _SPELLINGS.get(field.name, field.name.replace("_", "-"))
    if field.type is bool:
        names = f"--{flag}/--no-{flag}" if field.default else f"--{flag}"
        return click.option(names, field.name, is_flag=True, default=field.default)
    if get_origin(field.type) is dict:
        return click.option(
            f"--{flag}", field.name, multiple=True, metavar="K=V", callback=parse_variables
        )
    has_default = field.default not in (None, msgspec.NODEFAULT)
    return click.option(
        f"--{flag}",
        field.name,
        metavar="VALUE",
        multiple=get_origin(field.type) is list,
        required=field.required,
        help=f"[default: {field.default}]" if has_default else None,
    )
