"""How an option of `spawn` or `launch` is declared: as a field of a struct, with an `Option`.

The flags of both command lines, the MCP schema and the check of limits are made from that field.
"""

from collections.abc import Mapping
from functools import cache
from typing import Any, NamedTuple, TypeVar, get_args, get_origin

from msgspec import NODEFAULT, Struct, structs

from node_agent.protocol import each
from node_agent.protocol.errors import TOO_LARGE, USAGE

S = TypeVar("S", bound=Struct)


class Option(NamedTuple):
    # The flag, then the name of its value unless it is a switch: "--model NAME".
    usage: str
    # Shown by `--help` and in the MCP schema.
    help: str
    minimum: float | None = None
    maximum: float | None = None
    # The most text, in KiB, that it may hold. For a list, that is all items together.
    max_kib: int | None = None

    # It needs the controller, so orca-node has no flag for it. A spawn does not send it.
    pm_only: bool = False

    # The rest concerns spawn alone.
    # The node stores it with the worker, and a resume keeps it. Never store a secret.
    stored: bool = True
    # A resume with another backend does not keep it.
    per_backend: bool = False

    @property
    def flag(self) -> str:
        return self.usage.partition(" ")[0]


class Declared(NamedTuple):
    """One field of an options struct. `default` is NODEFAULT if the option is required."""

    name: str
    type: Any
    default: Any
    option: Option


@cache
def declared(kind: type[Struct]) -> tuple[Declared, ...]:
    """Return the options of a struct, in the order of their declaration."""
    found = []
    for field in structs.fields(kind):
        value_type, option = get_args(field.type)
        default = field.default if field.default_factory is NODEFAULT else field.default_factory()
        found.append(Declared(field.name, value_type, default, option))
    return tuple(found)


def from_arguments(kind: type[S], arguments: Mapping[str, Any]) -> S:
    """Build the struct from the arguments that are named like its fields. None means "not given".

    Any sequence or mapping will do for a list or a dict, and a lone string is a list of one.
    """
    values = {}
    for field in declared(kind):
        if (value := arguments.get(field.name)) is None:
            continue
        if get_origin(field.type) is list:
            value = [value] if isinstance(value, str) else list(value)
        elif field.type == dict[str, list[str]]:
            value = each.as_text(value)
        values[field.name] = dict(value) if get_origin(field.type) is dict else value
    return kind(**values)


def chosen(options: Struct) -> dict[str, Any]:
    """Return the options that are not at their defaults, by name."""
    return {
        field.name: getattr(options, field.name)
        for field in declared(type(options))
        if getattr(options, field.name) != field.default
    }


def check_declared_limits(options: Struct) -> None:
    """Refuse a value that is past the limits in its `Option`."""
    for field in declared(type(options)):
        value, option = getattr(options, field.name), field.option
        if isinstance(value, int | float):
            if option.minimum is not None and not value >= option.minimum:
                raise USAGE(f"{option.flag} must be at least {option.minimum}")
            if option.maximum is not None and not value <= option.maximum:
                raise USAGE(f"{option.flag} must be at most {option.maximum}")
        elif value and option.max_kib is not None:
            text = value if isinstance(value, str) else "".join(value)
            if len(text.encode()) > option.max_kib << 10:
                raise TOO_LARGE(
                    f"{option.flag} is longer than {option.max_kib} KiB", "Put it in a script."
                )
            if "\0" in text:
                raise USAGE(f"{option.flag} holds a NUL character")
