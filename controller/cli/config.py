"""`config get` and `config set`."""

import json
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import click
from msgspec.structs import asdict

from controller.cli import output
from controller.cli.common import Cli, Command
from controller.client.delivery import DeliveryClient
from controller.config import check_name
from controller.nodes import settings
from controller.workers import effective_settings
from node_agent.protocol.provision import Setting


@click.group()
def config() -> None:
    """Read or change a setting.

    With -n, KEY is one of that node's: a key of its entry in this machine's config (max_workers),
    of the current repository on it (setup_command), or of the node's own config
    (concurrency.max_per_provider). -n takes several nodes, as in -n gpu1,gpu2. Without -n, KEY is a
    dotted path in this machine's config (defaults.backend).
    """


@config.command(
    cls=Command,
    examples=["orca-ctl config get -n gpu1", "orca-ctl config get -n gpu1 max_workers"],
)
@click.argument("key", default="")
def get(cli: Cli, key: str) -> int:
    """Print the value in effect, or with no KEY all of them.

    That includes defaults, and what the current repository's .orca-fleet.toml adds.
    """
    if cli.node or effective_settings.needs_a_node(key):
        return _on_nodes(cli, lambda node: node.get_config(key), _value)
    setting = effective_settings.of_pm(key)
    cli.show(setting, _value(setting))
    return 0


@config.command(
    "set",
    cls=Command,
    examples=[
        "orca-ctl config set defaults.backend claude-code",
        "orca-ctl config set -n gpu1,gpu2 max_workers 6",
        "orca-ctl config set -n gpu1 concurrency.max_per_provider 6",
        "orca-ctl config set -n gpu1 allowed_backends claude-code,codex",
        "orca-ctl config set -n gpu1 setup_command 'uv sync'",
    ],
)
@click.argument("key")
@click.argument("value")
def set_(cli: Cli, key: str, value: str) -> int:
    """Change one value, and keep the rest of the file as it is. `null` restores the default."""
    if cli.node and settings.is_kept_on_node(key):
        return _on_nodes(cli, lambda node: node.set_config(key, value), _confirmation)
    # No client is opened, since that reads the config, which may have the bad value to correct.
    names: Sequence[str | None] = cli.node_names() or [None]
    for name in filter(None, names):
        check_name(name)
    written = [settings.write(key, value, name) for name in names]
    each = [asdict(setting) | {"node": name} for name, setting in zip(names, written, strict=True)]
    reply = {"nodes": each} if len(names) > 1 else written[0]
    cli.show(reply, "\n".join(map(_confirmation, written)))
    return 0


def _on_nodes(
    cli: Cli, work: Callable[[DeliveryClient], Setting], as_text: Callable[[Setting], str]
) -> int:
    """Do `work` on each node that was named, or on the only one, and show what it returns."""
    names = cli.node_names() or [cli.node_name()]
    if len(names) == 1:
        setting = work(cli.open(DeliveryClient, node=names[0]))
        cli.show(setting, as_text(setting))
        return 0

    from controller.cli.several import Several

    def show(name: str, setting: Setting) -> int:
        setting.node = name
        if not cli.json:
            output.text("\n".join(f"{name}: {line}" for line in as_text(setting).splitlines()))
        return 0

    return Several(cli).run(DeliveryClient, work, show)


def _value(setting: Setting) -> str:
    if isinstance(setting.value, dict):
        return "\n".join(_listed(setting.value))
    return setting.value if isinstance(setting.value, str) else _as_json(setting.value)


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
