"""Printing any reply as plain text: an outline or a table."""

from collections.abc import Iterator, Sequence
from typing import Any

import click
import msgspec

from node_agent.system.store.text import printable


def json(value: object) -> None:
    click.echo(msgspec.json.encode(value))


def lines(said: Sequence[str]) -> None:
    if said:
        click.echo(printable("\n".join(said)))


def outline(reply: object) -> list[str]:
    """Return a line for each field that is not empty, indented by depth."""
    return list(_outline(msgspec.to_builtins(reply), ""))


def table(rows: Sequence[object], columns: str) -> list[str]:
    names = columns.split()
    cells = [[name.upper() for name in names]]
    cells += [[_cell(getattr(row, name, None)) for name in names] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    return ["  ".join(map(str.ljust, row, widths)).rstrip() for row in cells]


def _cell(value: object) -> str:
    return "-" if value is None else printable(str(value)).replace("\n", " ")[:100]


def _outline(fields: dict[str, Any], indent: str) -> Iterator[str]:
    for name, value in fields.items():
        if value in (None, "", [], (), {}):
            continue
        if not isinstance(value, dict | list):
            yield f"{indent}{name}: {value}"
            continue
        yield f"{indent}{name}:"
        if isinstance(value, dict):
            yield from _outline(value, f"{indent}  ")
            continue
        for item in value:
            parts = list(_outline(item, "")) if isinstance(item, dict) else [str(item)]
            for index, part in enumerate(parts):
                yield f"{indent}  {' ' if index else '-'} {part}"
