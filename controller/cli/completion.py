"""Shell completion: the script that a shell loads, and the names of nodes and sessions."""

import threading
import time
from contextlib import suppress

import click
from click.shell_completion import CompletionItem, get_completion_class

from controller import config
from controller.cli import output
from controller.cli.common import COMPLETION_VARIABLE, Cli, command
from controller.client.jobs import JobClient
from node_agent.protocol.errors import OrcaError

# A node that is down must not freeze the prompt.
_PATIENCE_SECONDS = 3


@command(
    examples=[
        'eval "$(orca-ctl completion bash)"    # in ~/.bashrc',
        'eval "$(orca-ctl completion zsh)"     # in ~/.zshrc, after compinit',
        "orca-ctl completion fish > ~/.config/fish/completions/orca-ctl.fish",
    ]
)
@click.argument("shell", type=click.Choice(["bash", "zsh", "fish"]))
def completion(cli: Cli, shell: str) -> None:
    """Print the script that completes commands, flags, and the names of nodes and sessions."""
    kind = get_completion_class(shell)
    assert kind is not None
    root = click.get_current_context().find_root().command
    script = kind(root, {}, "orca-ctl", COMPLETION_VARIABLE).source()
    if cli.json:
        output.json({"script": script})
    else:
        output.raw(script.encode())


def candidates(kind: str, node: str | None, typed: str) -> list[CompletionItem]:
    """The `nodes` or `sessions` that start with what has been typed."""
    try:
        if kind == "nodes":
            names = [*config.known_nodes(), "local"]
        else:
            names = _sessions([node] if node else list(config.nodes()))
    except (OrcaError, OSError):
        return []
    return [CompletionItem(name) for name in sorted(set(names)) if name.startswith(typed)]


def _sessions(nodes: list[str]) -> list[str]:
    found: list[str] = []

    def ask(name: str) -> None:
        with suppress(OrcaError, OSError), JobClient(name) as client:
            client._connection.may_install = False
            found.extend([job.session for job in client.status(include_gpus=False).jobs])

    askers = [threading.Thread(target=ask, args=(name,), daemon=True) for name in nodes]
    deadline = time.monotonic() + _PATIENCE_SECONDS
    for asker in askers:
        asker.start()
    for asker in askers:
        asker.join(deadline - time.monotonic())
    return list(found)
