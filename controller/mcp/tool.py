"""From a function and a request struct to a tool: its schema, and the check of its arguments."""

import enum
import inspect
from collections.abc import Callable, Collection, Iterator
from typing import Annotated, Any

import msgspec

from node_agent.protocol.errors import USAGE, OrcaError
from node_agent.system import failures

Host = Annotated[str, msgspec.Meta(description="The node: a name that orca_nodes lists.")]


class Effect(enum.Enum):
    LOOKS = enum.auto()
    ADDS = enum.auto()
    DESTROYS = enum.auto()


class Tool:
    """`function` has the tool's name and description.

    Its arguments are the fields of `request`, less those in `without`, which it takes as keywords.
    A parameter that it names adds an argument or replaces a field. One called `node` is given a
    client for the argument `host`.
    """

    def __init__(
        self,
        function: Callable[..., object],
        effect: Effect,
        request: type[msgspec.Struct] | None,
        without: Collection[str],
    ) -> None:
        self.function = function
        self.effect = effect
        self.name = function.__name__
        self.description = " ".join((function.__doc__ or "").split())
        parameters = inspect.signature(function).parameters
        self.needs_node = "node" in parameters
        fields = {field[0]: field for field in _fields(request, parameters.values())}
        kept = [field for name, field in fields.items() if name not in without]
        self._arguments = msgspec.defstruct(
            self.name, kept, kw_only=True, forbid_unknown_fields=True
        )

    def schema(self) -> dict[str, Any]:
        # No argument is itself a struct, so there is one component and it refers to no other.
        (schema,) = msgspec.json.schema_components([self._arguments])[1].values()
        return {key: value for key, value in schema.items() if key != "title"}

    def check(self, given: dict[str, Any]) -> dict[str, Any]:
        """Every argument, with defaults filled in. Models often send null for one they omit."""
        present = {name: value for name, value in given.items() if value is not None}
        try:
            return msgspec.structs.asdict(msgspec.convert(present, self._arguments, strict=False))
        except msgspec.ValidationError as error:
            known = ", ".join(self._arguments.__struct_fields__) or "none"
            raise USAGE(f"{self.name}: {error}"[:500], f"Its arguments are: {known}.") from error


def tool(
    effect: Effect, request: type[msgspec.Struct] | None = None, *, without: Collection[str] = ()
) -> Callable[[Callable[..., object]], Tool]:
    return lambda function: Tool(function, effect, request, without)


def with_failure(reply: object, error: OrcaError) -> dict[str, Any]:
    """A reply that is also a tool error, as is any reply whose `error` is set."""
    return {"error": failures.as_fields(error), **msgspec.to_builtins(reply)}


def _fields(
    request: type[msgspec.Struct] | None, parameters: Collection[inspect.Parameter]
) -> Iterator[tuple[str, Any, Any]]:
    if any(parameter.name == "node" for parameter in parameters):
        yield "host", Host, msgspec.NODEFAULT
    for field in msgspec.structs.fields(request) if request else ():
        default = field.default
        if field.default_factory is not msgspec.NODEFAULT:
            default = msgspec.field(default_factory=field.default_factory)
        yield field.name, field.type, default
    for parameter in parameters:
        if parameter.name != "node" and parameter.kind is not parameter.VAR_KEYWORD:
            required = parameter.default is parameter.empty
            default = msgspec.NODEFAULT if required else parameter.default
            yield parameter.name, parameter.annotation, default
