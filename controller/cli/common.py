"""What every command shares. A command is a function with the command's name:

    @command(examples=["orca-ctl stop train", "orca-ctl stop train --grace 60"])
    @click.argument("session")
    @click.option("--grace", type=float, default=10, help="Seconds between TERM and KILL.")
    def stop(cli: Cli, session: str, grace: float) -> int | None:
        '''End a job and all of its processes.'''
        node = cli.open(JobClient, session)
        reply = node.stop(session, grace_seconds=grace)
        cli.show(reply, f"stopped {session}")
        cli.suggest("logs", session, "-n", node.name)

It gets `--node`, `--json` and `-v` automatically, and `--session` if it has an argument called
`session` or `sessions`. It returns its exit code (None is 0), or raises OrcaError.
"""

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, TypeVar

import click

from controller import config
from controller.cli import output
from controller.client.base import Client
from controller.client.opener import CommandOpener
from controller.ssh import PipedProcess
from node_agent.protocol.errors import USAGE

if TYPE_CHECKING:
    from controller.fleet.fleet import Fleet

C = TypeVar("C", bound=Client)
F = TypeVar("F", bound=Callable[..., Any])

COMPLETION_VARIABLE = "_ORCA_CTL_COMPLETE"
# The key in click's `Context.meta` of the words after `--`. It is absent if there was no `--`.
WORDS_AFTER_DASHES = "orca.words_after_dashes"


class Cli:
    """One run of orca-ctl. `node` is what `--node` or ORCA_NODE named, if anything."""

    def __init__(self, head_start: PipedProcess | None = None) -> None:
        self.node: str | None = None
        self.json = False
        self.clients = CommandOpener(output.note, head_start)

    def open(
        self,
        kind: type[C],
        session: str | None = None,
        *,
        node: str | None = None,
        notify: Callable[[str], None] | None = None,
    ) -> C:
        """Return a client that is closed when the command ends.

        It is for `node`, else the node named by the user, else the one that has `session`, else
        the only one configured.
        """
        return self.clients.open(kind, node or self.node_name(session), notify=notify)

    def fleet(self, nodes: Sequence[str] | None = None) -> "Fleet":
        """Return the fleet of `nodes`, or of all nodes. Its clients belong to this command."""
        from controller.fleet.fleet import Fleet

        return Fleet(nodes, _opener=self.clients)

    def node_name(self, session: str | None = None) -> str:
        if self.node is not None:
            return self.node
        return config.only_node() if session is None else self.fleet().locate(session)[0].node

    def node_names(self) -> list[str] | None:
        """Return the names in `-n a,b,c`, each once, or None if no node was named."""
        if self.node is None:
            return None
        names = list(dict.fromkeys(filter(None, map(str.strip, self.node.split(",")))))
        if not names:
            raise USAGE(f"{self.node!r} names no node", "Write them as: -n gpu1,gpu2")
        return names

    def show(self, reply: object, text: str) -> None:
        """Print `reply` under `--json`, and otherwise `text` unless it is empty."""
        if self.json:
            output.json(reply)
        elif text:
            output.text(text)

    def suggest(self, *words: str) -> None:
        """Print the orca-ctl command that usually comes next, except under `--json`."""
        if not self.json:
            import shlex

            output.aside(f"next: orca-ctl {shlex.join(words)}")


def command(
    name: str | None = None, *, examples: Sequence[str] = (), **settings: Any
) -> Callable[[Callable[..., int | None]], "Command"]:
    """Like `click.command`. For a group: `@group.command(cls=Command, examples=[...])`."""
    return click.command(name, cls=Command, examples=examples, **settings)


class Command(click.Command):
    def __init__(self, *arguments: Any, examples: Sequence[str] = (), **settings: Any) -> None:
        super().__init__(*arguments, **settings)
        self.examples = examples
        for parameter in list(self.params):
            if isinstance(parameter, click.Argument) and parameter.name in ("session", "sessions"):
                parameter.shell_complete = _completer("sessions")  # type: ignore[method-assign]
                self.params.append(_session_option())
        self.params += _shared_options()

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        if any(word.startswith("--session") for word in args):
            # As the first positional word, so that the others keep their meaning.
            named = self.make_parser(ctx).parse_args(list(args))[0].get("session_flag")
            named = named if isinstance(named, list) else []
            if any(name.startswith("-") for name in named):
                raise USAGE("a session's name cannot start with a dash")
            args = [*named, *args]
        if "--" in args:
            ctx.meta[WORDS_AFTER_DASHES] = args[args.index("--") + 1 :]
        return super().parse_args(ctx, args)

    def invoke(self, ctx: click.Context) -> Any:
        cli = ctx.ensure_object(Cli)
        cli.node, cli.json, verbose = map(ctx.params.pop, ("node", "as_json", "verbose"))
        cli.clients.trace = output.aside if verbose else None
        assert self.callback is not None
        return ctx.invoke(self.callback, cli, **ctx.params)

    def format_epilog(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        super().format_epilog(ctx, formatter)
        if self.examples:
            with formatter.section("Examples"):
                for line in "\n".join(self.examples).splitlines():
                    formatter.write(f"  {line}\n")


def in_session_option(function: F) -> F:
    """Add `--in SESSION` to a command, as its argument `in_session`."""
    return click.option(
        "--in",
        "in_session",
        metavar="SESSION",
        shell_complete=_completer("sessions"),
        help="Start at this worker's worktree, or this job's directory, on its node.",
    )(function)


def _session_option() -> click.Option:
    return click.Option(
        ["--session", "session_flag"],
        metavar="SESSION",
        multiple=True,
        expose_value=False,
        shell_complete=_completer("sessions"),
        help="Another way to give SESSION.",
    )


def _shared_options() -> list[click.Option]:
    return [
        click.Option(
            ["-n", "--node"],
            metavar="NODE",
            envvar="ORCA_NODE",
            shell_complete=_completer("nodes"),
            help="`local`, a configured name or an ssh alias; or set ORCA_NODE.",
        ),
        click.Option(["--json", "as_json"], is_flag=True, help="Print one JSON object."),
        click.Option(["-v", "--verbose"], is_flag=True, help="Show the ssh command and timings."),
    ]


def _completer(kind: str) -> Callable[..., Any]:
    def complete(ctx: click.Context, *rest: Any) -> Any:
        from controller.cli.candidates import candidates

        return candidates(kind, ctx.params.get("node"), rest[-1])

    return complete
