"""The table of commands, and the one place where any failure becomes a message and an exit code."""

import os
import signal
from importlib import import_module

import click

from controller.cli import output
from controller.cli.common import COMPLETION_VARIABLE, Cli
from controller.ssh import PipedProcess
from node_agent.protocol.errors import OS_ERROR, REPLY_LOST, USAGE, OrcaError
from node_agent.system.store import locks

# For each purpose, each command's module in this package, and its line of help.
COMMANDS = {
    "Nodes": {
        "provision": ("provision", "Make a machine ready for jobs and workers."),
        "probe": ("probe", "Check whether a node can take a worker now."),
        "doctor": ("doctor", "Find what is wrong with a node, and say how to fix it."),
        "config": ("config", "Read or change a setting."),
        "gc": ("gc", "Clear away old records, backups and builds."),
    },
    "Start work": {
        "spawn": ("spawn", "Put a coding agent to work in its own worktree."),
        "launch": ("jobs", "Start a long job that outlives the connection."),
        "retry": ("retry", "Run a job again, or a sweep's failed points."),
        "run": ("run", "Run a short command and wait for it."),
    },
    "Follow work": {
        "status": ("status", "Show nodes, jobs and workers."),
        "ui": ("ui", "Watch and steer the fleet in a dashboard."),
        "logs": ("logs", "Show a job's output."),
        "wait": ("wait", "Wait until work is done or needs you."),
        "events": ("events", "Show what has happened, or follow it."),
        "answer": ("answer", "Answer a worker's question."),
        "send": ("send", "Give a worker another message."),
        "transcript": ("transcript", "Show a worker's conversation."),
        "diff": ("diff", "Show what a worker has changed."),
        "usage": ("usage", "Show workers' tokens, cost and quota."),
        "attach": ("attach", "Open a job's terminal."),
        "forward": ("forward", "Open a job's port on this machine."),
    },
    "Finish work": {
        "stop": ("jobs", "End a job and all of its processes."),
        "land": ("land", "Verify and merge workers' commits, and clean up."),
        "collect": ("delivery", "Fetch a worker's commits."),
        "cleanup": ("delivery", "Remove a worker whose work is safe elsewhere."),
    },
    "Files": {
        "read": ("files", "Print a file, or part of one."),
        "ls": ("files", "List a directory."),
        "grep": ("files", "Search files."),
        "push": ("transfer", "Copy files to a node."),
        "pull": ("transfer", "Copy files from a node."),
        "patch": ("patch", "Apply a patch whole or not at all."),
        "rollback": ("patch", "Undo a patch."),
        "patches": ("patch", "List the patches that can be undone."),
    },
    "Integrations": {
        "mcp": ("mcp", "Serve these commands to an agent, as MCP tools."),
        "completion": ("completion", "Print the completion script for your shell."),
    },
}
_MODULES = {name: module for group in COMMANDS.values() for name, (module, _) in group.items()}


class _LazyGroup(click.Group):
    """Imports only the command that is run."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(_MODULES)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name in _MODULES:
            module = import_module(f"controller.cli.{_MODULES[cmd_name]}")
            found: click.Command = getattr(module, cmd_name)
            return found
        if ctx.resilient_parsing:
            return None
        from difflib import get_close_matches

        guess = "".join(f"Did you mean `{m}`? " for m in get_close_matches(cmd_name, _MODULES, 1))
        raise USAGE(f"there is no command {cmd_name!r}", f"{guess}See `orca-ctl --help`.")

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        width = max(map(len, _MODULES))
        for purpose, group in COMMANDS.items():
            with formatter.section(purpose):
                formatter.write_dl([(name.ljust(width), line) for name, (_, line) in group.items()])


def _print_version(ctx: click.Context, _option: click.Parameter, wanted: bool) -> None:
    if wanted and not ctx.resilient_parsing:
        from controller import __version__
        from controller.archive import sources

        output.text(f"orca-ctl {__version__} (build {sources.build_id()})")
        ctx.exit()


@click.group(
    "orca-ctl",
    cls=_LazyGroup,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
    epilog="Start with `orca-ctl provision -n HOST`. `orca-ctl COMMAND --help` has examples.",
)
@click.option(
    "--version",
    is_flag=True,
    is_eager=True,
    expose_value=False,
    callback=_print_version,
    help="Show the version and exit.",
)
def root() -> None:
    """Hand coding agents and long jobs to any machine that you can reach by ssh."""


def run(argv: list[str], head_start: PipedProcess | None = None) -> int:
    """Run one command line, and return its exit code with all output flushed."""
    cli = Cli(head_start)
    # Until the words have been parsed, which may be what fails.
    cli.json = "--json" in (argv[: argv.index("--")] if "--" in argv else argv)
    locks.report_waits_to(output.note)
    try:
        return _run_reporting_failures(cli, argv)
    except BrokenPipeError:
        return 128 + signal.SIGPIPE
    except (KeyboardInterrupt, click.Abort):
        return 128 + signal.SIGINT
    finally:
        cli.clients.close()


def _run_reporting_failures(cli: Cli, argv: list[str]) -> int:
    try:
        if instruction := os.environ.get(COMPLETION_VARIABLE):
            from click.shell_completion import shell_complete

            return shell_complete(root, {}, "orca-ctl", COMPLETION_VARIABLE, instruction)
        with root.make_context("orca-ctl", _command_first(argv), obj=cli) as context:
            code = int(root.invoke(context) or 0)
        output.flush()
        cli.clients.mark_answer_shown()
        return code
    except click.exceptions.Exit as done:
        return done.exit_code
    except click.exceptions.NoArgsIsHelpError as error:
        output.note(error.format_message())
        return USAGE.exit_code
    except (BrokenPipeError, click.Abort):
        raise
    except Exception as error:
        if isinstance(error, output.OutputError):
            failure = _unwritten_output(error, cli.clients.may_have_changed())
        else:
            failure = _explain(error)
        output.failure(failure, as_json=cli.json)
        return failure.exit_code


def _unwritten_output(error: output.OutputError, may_have_changed: bool) -> OrcaError:
    """Report output that failed. If the command acted, exit 70: 1 would say that it had not."""
    if not may_have_changed:
        return OS_ERROR(f"the output could not be written: {error}")
    return REPLY_LOST(
        f"the node was given the command, but its answer could not be written: {error}",
        "Send the output elsewhere and repeat the command. Only `run` would act a second time.",
    )


def _command_first(argv: list[str]) -> list[str]:
    """Read `orca-ctl -n gpu1 status` as `orca-ctl status -n gpu1`."""
    at = 0
    while at < len(argv) and argv[at].startswith(("-n", "--node", "--json", "-v", "--verbose")):
        at += 2 if argv[at] in ("-n", "--node") else 1
    end = at + (2 if argv[at : at + 1] == ["config"] else 1)
    command, rest = argv[at:end], [*argv[:at], *argv[end:]]
    if rest[:1] == ["-n"]:  # click takes a short option for a misspelt long one, and loads difflib.
        rest[0] = "--node"
    return [*command, *rest]


def _explain(error: Exception) -> OrcaError:
    if isinstance(error, click.ClickException):
        return _as_usage_error(error)
    from node_agent.system import failures

    return failures.explain(error)


def _as_usage_error(error: click.ClickException) -> OrcaError:
    context = getattr(error, "ctx", None)
    hint = f"See `{context.command_path if context else 'orca-ctl'} --help`."
    # click names a bounded number after its type, as if the user had to write a range.
    message = error.format_message().replace("valid integer range.", "valid integer.")
    message = message.replace("valid float range.", "valid number.")
    if "unexpected extra argument" in message:
        hint = f"Text with spaces needs quotes around it. {hint}"
    return USAGE(message, hint)
