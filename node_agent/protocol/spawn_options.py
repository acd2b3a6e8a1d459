"""The options of a spawn. To add one, declare it here and add it to `Node.spawn`'s signature."""

from typing import Annotated

from msgspec import structs

from node_agent.protocol.agents import MAX_TEXT_BYTES
from node_agent.protocol.backends import SPECS
from node_agent.protocol.errors import TOO_LARGE, USAGE
from node_agent.protocol.jobs import check_session, check_variables
from node_agent.protocol.options import Option, check_declared_limits, declared
from node_agent.protocol.queue import QueueOptions, check_queue_options
from node_agent.protocol.run import check_command

# For text that ends up in one argument of a program. Linux allows an argument 128 KiB.
_ARGUMENT_KIB = 64


class SpawnOptions(QueueOptions, kw_only=True):
    """All that the PM chooses about a worker, in the order of `--help`: everyday options first."""

    prompt: Annotated[str, Option("--prompt TEXT", "The task.", stored=False)] = ""
    tasks: Annotated[
        str | None,
        Option("--tasks DIR", "Queue one worker for each task file in DIR.", pm_only=True),
    ] = None
    branch: Annotated[
        str,
        Option("--branch BRANCH", "The worker commits on node-NODE/BRANCH. Default: the session."),
    ] = ""
    backend: Annotated[
        str,
        Option(
            "--worker-backend NAME",
            f"The agent to run, if not the configured one: {', '.join(SPECS)}, or one that the"
            " node's config adds.",
        ),
    ] = ""
    start_from: Annotated[
        str | None,
        Option(
            "--from REF|SESSION",
            "Start from this commit, pushed or not, or from another worker's commits.",
            max_kib=1,
        ),
    ] = None
    dirty: Annotated[
        bool, Option("--dirty", "Start from HEAD with your uncommitted and untracked files.")
    ] = False
    sandbox: Annotated[
        bool, Option("--sandbox", "Confine the agent to its tree, and let it work without asking.")
    ] = False
    trust_worktree: Annotated[
        bool,
        Option("--trust-worktree", "Answer the agent's trust dialog in advance.", per_backend=True),
    ] = False
    verify_cmds: Annotated[
        list[str],
        Option("--verify-cmd CMD", "A command that checks the work.", max_kib=_ARGUMENT_KIB),
    ] = []
    allow_cmds: Annotated[
        list[str],
        Option("--allow-cmd CMD", "A command that the agent runs unasked.", max_kib=_ARGUMENT_KIB),
    ] = []
    fix_rounds: Annotated[
        int | None,
        Option("--fix-rounds N", "Send a failed check back to the agent, up to N times.", 0, 100),
    ] = None
    model: Annotated[
        str | None,
        Option(
            "--model NAME",
            "The model that the agent uses.",
            max_kib=_ARGUMENT_KIB,
            per_backend=True,
        ),
    ] = None
    pr: Annotated[bool, Option("--pr", "Tell the worker to open a pull request, and let it.")] = (
        False
    )
    resume: Annotated[bool, Option("--resume", "Restart an ended worker in its worktree.")] = False
    provision: Annotated[
        bool,
        Option("--provision", "Clone the repository on the node if it is missing.", pm_only=True),
    ] = False
    api_provider: Annotated[
        str | None,
        Option(
            "--api-provider PROVIDER",
            "Use the API keys in the node's PROVIDER.settings.json.",
            per_backend=True,
        ),
    ] = None
    command: Annotated[
        str | None,
        Option(
            "--command CMD",
            "The command that starts the agent, with your own flags; for `custom`, any command.",
            max_kib=_ARGUMENT_KIB,
            per_backend=True,
        ),
    ] = None
    remote_env: Annotated[
        dict[str, str],
        Option("--remote-env K=V", "Set an environment variable for the worker.", stored=False),
    ] = {}
    local_project: Annotated[
        str | None,
        Option("--local-project DIR", "The repository, if not the current one.", pm_only=True),
    ] = None
    require_verification: Annotated[
        bool,
        Option("--require-verification", "Refuse a spawn with no verify command.", stored=False),
    ] = False
    runtime_profile: Annotated[
        str | None,
        Option(
            "--runtime-profile LABEL",
            "A label for other tools, recorded in METADATA.json.",
            max_kib=_ARGUMENT_KIB,
            per_backend=True,
        ),
    ] = None
    receipt_ttl_seconds: Annotated[
        int | None,
        Option(
            "--receipt-ttl-seconds SECONDS",
            "Seconds for which the node accepts this spawn's authorisation.",
            minimum=1,
            pm_only=True,
        ),
    ] = None

    def is_queued(self) -> bool:
        return self.tasks is not None or super().is_queued()

    def for_node(self) -> "SpawnOptions":
        """Return a copy in which the options that only the controller uses are unset."""
        fields = declared(type(self))
        return structs.replace(self, **{f.name: f.default for f in fields if f.option.pm_only})


def check_spawn(session: str, options: SpawnOptions) -> None:
    """Refuse what no node could start. The PM checks before it connects, and the node again."""
    check_session(session, new=True)
    branch = options.branch
    if not branch or len(branch.encode()) > 200 or not branch.isprintable():
        raise USAGE(f"{branch[:80]!r} cannot be a branch's name", "Use 1 to 200 plain characters.")
    check_variables(options.remote_env)
    start = options.start_from
    if start is not None and (not start.strip() or start.startswith(("-", "^"))):
        raise USAGE(f"--from cannot be {start[:80]!r}", "Name a branch, a commit or a worker.")
    commands = [*options.verify_cmds, *options.allow_cmds]
    for command in commands if options.command is None else [options.command, *commands]:
        if not command.strip():
            raise USAGE("--command, --verify-cmd and --allow-cmd cannot be empty")
        check_command(command)
    if options.require_verification and not options.verify_cmds:
        raise USAGE(
            "--require-verification was given with no --verify-cmd",
            "Add a command that proves the work, such as: --verify-cmd 'pytest -q'",
        )
    # A resumed worker keeps the commands that it had.
    if options.fix_rounds and not (options.verify_cmds or options.resume):
        raise USAGE(
            "--fix-rounds was given with no --verify-cmd",
            "Add the command whose failure goes back, such as: --verify-cmd 'pytest -q'",
        )
    if options.sandbox and options.pr:
        raise USAGE(
            "--pr needs your git and GitHub credentials, which the sandbox hides",
            "Leave it out, and open the pull request yourself after `orca-ctl collect`.",
        )
    if len(options.prompt.encode()) > MAX_TEXT_BYTES:
        raise TOO_LARGE(f"the task is larger than {MAX_TEXT_BYTES >> 20} MiB", "Shorten it.")
    if options.tasks is not None and options.prompt:
        raise USAGE("--tasks was given with a task", "Put that text in each of the files.")
    if options.resume and options.is_queued():
        raise USAGE(
            "--resume cannot be queued",
            "To wait for room, add --queue SECONDS. For a worker that was queued, use `retry`.",
        )
    check_declared_limits(options)
    check_queue_options(options)
