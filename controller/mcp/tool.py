"""Builds an MCP tool, with its schema and argument check, from a function and a struct."""

import enum
import inspect
from collections.abc import Callable, Collection, Iterator, Mapping
from types import SimpleNamespace
from typing import Annotated, Any, get_args, get_type_hints

import msgspec

from node_agent.protocol.errors import USAGE, Code, Exit, OrcaError
from node_agent.protocol.options import Option
from node_agent.system import failures

COMMAND_FAILED = Code("COMMAND_FAILED", Exit.REFUSED, "MCP only: the command did not exit 0.")

# What an argument of this name means, unless its tool or its type says something else.
_USUAL_DESCRIPTIONS = {
    "host": "The node. Default: the one that has the session, or the only one.",
    "session": "A job's or worker's name, or a job id.",
    "sessions": "Names, job ids or globs such as sw-*, on any nodes.",
    "path": "A path on the node.",
    "cursor": "The next_cursor of the page before.",
    "glob": "Only the files that match, such as *.py.",
    "include_hidden": "Include names that start with a dot.",
    "local_project": "The repository here, if not the one it was spawned from.",
}
Source = type[msgspec.Struct] | Callable[..., object] | None


class Effect(enum.Enum):
    LOOKS = enum.auto()
    ADDS = enum.auto()
    DESTROYS = enum.auto()


class Tool:
    """`function` has the tool's name and description.

    It is given, as keywords, the fields of `source` less those in `without`. That is a request or
    options struct or, where the client makes several requests, the client's method. A parameter
    that the function names adds an argument or replaces a field. `descriptions` has the text for
    each argument that has none in its type.

    A first parameter `node` is a client of `host`, else of the node that has `session`, else of the
    only node. A first parameter `fleet` is the `Fleet` of `host`, else of all nodes.
    """

    def __init__(
        self,
        function: Callable[..., object],
        effect: Effect,
        source: Source,
        without: Collection[str],
        descriptions: Mapping[str, str],
    ) -> None:
        self.function = function
        self.effect = effect
        self.name = function.__name__
        self.description = " ".join((function.__doc__ or "").split())
        self._descriptions = descriptions
        parameters = inspect.signature(function).parameters
        self.needs_node, self.needs_fleet = "node" in parameters, "fleet" in parameters
        self.takes_host = "host" in parameters
        fields: list[tuple[str, Any, Any]] = []
        if self.needs_node or self.needs_fleet:
            fields.append(("host", str | None, None))
        fields += [*_fields(source, without), *_fields(function, ["node", "fleet"])]
        kept = list({field[0]: field for field in fields}.values())
        self._arguments = msgspec.defstruct(
            self.name, kept, kw_only=True, forbid_unknown_fields=True
        )

    @property
    def argument_names(self) -> tuple[str, ...]:
        return self._arguments.__struct_fields__

    def schema(self) -> dict[str, Any]:
        # No argument is itself a struct, so there is one component and it refers to no other.
        (schema,) = msgspec.json.schema_components([self._arguments])[1].values()
        for name, argument in schema["properties"].items():
            text = self._descriptions.get(name) or argument.get("description")
            if text := text or _USUAL_DESCRIPTIONS.get(name):
                argument["description"] = text
        return {key: value for key, value in schema.items() if key != "title"}

    def check(self, given: dict[str, Any]) -> dict[str, Any]:
        """Check the arguments and fill in defaults. Models often send null for one they omit."""
        present = {name: value for name, value in given.items() if value is not None}
        try:
            return msgspec.structs.asdict(msgspec.convert(present, self._arguments, strict=False))
        except msgspec.ValidationError as error:
            known = ", ".join(self.argument_names) or "none"
            raise USAGE(f"{self.name}: {error}"[:500], f"Its arguments are: {known}.") from error


def tool(
    effect: Effect, source: Source = None, *, without: Collection[str] = (), **descriptions: str
) -> Callable[[Callable[..., object]], Tool]:
    return lambda function: Tool(function, effect, source, without, descriptions)


def with_failure(reply: object, error: OrcaError) -> dict[str, Any]:
    """Add `error` to a reply, which makes it a tool error that still carries the reply."""
    return {"error": failures.as_fields(error), **msgspec.to_builtins(reply)}


def _described(kind: Any) -> Any:
    """Turn a field's `Option`, if it has one, into its description and limits in the schema."""
    match get_args(kind):
        case (value_type, Option() as option):
            limits = {"minimum": option.minimum, "maximum": option.maximum}
            extra = {key: value for key, value in limits.items() if value is not None}
            meta = msgspec.Meta(description=option.help, extra_json_schema=extra)
            return Annotated[value_type, meta]
    return kind


def _fields(source: Source, without: Collection[str]) -> Iterator[tuple[str, Any, Any]]:
    if isinstance(source, type):
        for field in msgspec.structs.fields(source):
            default = field.default
            if field.default_factory is not msgspec.NODEFAULT:
                default = msgspec.field(default_factory=field.default_factory)
            if field.name not in without:
                yield field.name, _described(field.type), default
    elif source is not None:
        for name, parameter in inspect.signature(source).parameters.items():
            if name not in ("self", *without) and parameter.kind is not parameter.VAR_KEYWORD:
                # One at a time, since others may name types that are imported only for mypy.
                alone = SimpleNamespace(__annotations__={name: parameter.annotation})
                kind = get_type_hints(alone, source.__globals__, include_extras=True)[name]
                required = parameter.default is parameter.empty
                yield name, kind, msgspec.NODEFAULT if required else parameter.default
