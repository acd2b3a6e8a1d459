"""What `spawn` and `launch` share of placement."""

from typing import Any

import click
from msgspec import structs

from controller.fleet.placement.placer import Placed

queue_option = click.option(
    "--queue",
    "queue_seconds",
    type=click.FloatRange(0),
    default=0,
    metavar="SECONDS",
    help="Keep trying for so long while there is no room.",
)


def as_reply(placed: Placed[Any]) -> dict[str, Any]:
    return structs.asdict(placed.reply) | {"placement": placed.because}
