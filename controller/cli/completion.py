"""`orca-ctl completion`: the script that a shell loads."""

import click
from click.shell_completion import get_completion_class

from controller.cli import output
from controller.cli.common import COMPLETION_VARIABLE, Cli, command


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
