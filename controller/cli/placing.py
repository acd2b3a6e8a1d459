"""The placement flag and the JSON field that `spawn` and `launch` share."""

from typing import Any

import click
from msgspec import structs

from controller.fleet.placement import Placed

queue_option = click.option(
    "--queue",
    "queue_seconds",
    type=click.FloatRange(0),
    default=0,
    metavar="SECONDS",
    help="If the node is full, retry for up to SECONDS.",
)


def as_reply(placed: Placed[Any]) -> dict[str, Any]:
    return structs.asdict(placed.reply) | {"placement": placed.because}
