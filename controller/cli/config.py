"""`config get` and `config set`."""

import json
from collections.abc import Iterator
from typing import Any

import click

from controller.cli.common import Cli, Command
from controller.client.delivery import DeliveryClient
from controller.nodes import settings
from node_agent.protocol.provision import Setting


@click.group()
def config() -> None:
    """Read or change a setting.

    With -n, KEY is one of that node's: a key of its entry in this machine's config (max_workers),
    of the current repository on it (setup_command), or of the node's own config
    (concurrency.max_per_provider). Without -n, KEY is a dotted path in this machine's config.
    """


@config.command(
    cls=Command,
    examples=["orca-ctl config get -n gpu1", "orca-ctl config get -n gpu1 max_workers"],
)
@click.argument("key", default="")
def get(cli: Cli, key: str) -> None:
    """Print the value in effect, or with no KEY all of them."""
    if cli.node and (not key or settings.is_kept_on_node(key)):
        setting = cli.open(DeliveryClient).get_config(key)
    else:
        setting = settings.read(key, cli.node)
    if isinstance(setting.value, dict):
        cli.show(setting, "\n".join(_listed(setting.value)))
    else:
        cli.show(
            setting, setting.value if isinstance(setting.value, str) else _as_json(setting.value)
        )


@config.command(
    "set",
    cls=Command,
    examples=[
        "orca-ctl config set -n gpu1 max_workers 6",
        "orca-ctl config set -n gpu1 concurrency.max_per_provider 6",
        "orca-ctl config set -n gpu1 allowed_backends claude-code,codex",
        "orca-ctl config set -n gpu1 setup_command 'uv sync'",
    ],
)
@click.argument("key")
@click.argument("value")
def set_(cli: Cli, key: str, value: str) -> None:
    """Change one value, and keep the rest of the file as it is. `null` restores the default."""
    if cli.node and settings.is_kept_on_node(key):
        setting = cli.open(DeliveryClient).set_config(key, value)
    else:
        setting = settings.write(key, value, cli.node)
    cli.show(setting, _confirmation(setting))


def _confirmation(setting: Setting) -> str:
    where = f"{setting.node}:{setting.file}" if setting.node else setting.file
    already = "" if setting.changed else "already set "
    return f"{setting.key} = {_as_json(setting.value)}  ({already}in {where})"


def _listed(section: dict[str, Any], prefix: str = "") -> Iterator[str]:
    for key, value in section.items():
        if isinstance(value, dict) and value:
            yield from _listed(value, f"{prefix}{key}.")
        else:
            yield f"{prefix}{key} = {_as_json(value)}"


def _as_json(value: object) -> str:
    return json.dumps(value, ensure_ascii=False)
