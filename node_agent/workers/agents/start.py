"""A spawn's part in starting an agent."""

import os
from collections.abc import Sequence
from contextlib import suppress

from node_agent.jobs import records
from node_agent.jobs.registry import Job
from node_agent.protocol.agents import MAX_TEXT_BYTES, AgentActivity, too_long
from node_agent.protocol.backends import BackendSpec
from node_agent.protocol.errors import USAGE, OrcaError
from node_agent.protocol.jobs import check_variables
from node_agent.protocol.options import check_declared_limits
from node_agent.protocol.spawn_options import SpawnOptions
from node_agent.system.config import added_backends
from node_agent.system.context import Context
from node_agent.system.process import login, programs
from node_agent.system.store import durable
from node_agent.workers.agents import (
    activity,
    backends,
    command_forms,
    identity,
    instructions,
    secrets,
    state,
)
from node_agent.workers.agents.backends import claude_settings
from node_agent.workers.agents.keyboard import wait_for
from node_agent.workers.agents.plan import PLAN_FILE, PROMPT_FILE, AgentPlan, Workspace, read_plan

_OUR_VARIABLES = ("WORKER_SESSION_CONTEXT", "ORCA_TASK_FILE")


def check(spec: SpawnOptions, task: str, context: Context) -> None:
    """Refuse, before anything is made, an agent that could not start as asked."""
    if len(task.encode()) > MAX_TEXT_BYTES:
        raise too_long("task")
    check_declared_limits(spec)
    backend = backends.for_spawn(spec, context.settings)
    check_variables(spec.remote_env)
    _refuse_keys("--remote-env", list(spec.remote_env), backend.spec)
    names, given = backend.spec.programs, list[str]()
    if names and spec.command:
        command = identity.parse(command_forms.of(spec).plain)
        # Unsetting a key is how a command asks for the agent's own login.
        unset = [name for name in command.unset if name in _OUR_VARIABLES]
        _refuse_keys("--command", command.variables + unset, backend.spec)
        names, given = (command.argv[0],), command.argv[1:]
    backend.check(spec, given, _provider(spec, context))
    if names:
        _require_program(backend.spec, names, spec, context)


def _refuse_keys(where: str, names: list[str], backend: BackendSpec) -> None:
    for name in names:
        if secrets.chooses_provider(name) or backend.is_providers(name):
            raise USAGE(
                f"{where} may not set {name}: keys and endpoints come from the node",
                "Put it in a provider's settings file there, and choose that with --api-provider.",
            )
        if name in _OUR_VARIABLES:
            raise USAGE(f"{where} may not set {name}, which the node sets", "Leave it out.")


def _provider(spec: SpawnOptions, context: Context) -> secrets.Provider | None:
    """Return whose keys the worker uses. If the command names a file, the name is only a label."""
    name, given = spec.api_provider, _provider_in_command(spec)
    if given is None:
        return secrets.load_provider(name, context.settings) if name else None
    named = secrets.read_provider(secrets.provider_path(name, context.settings)) if name else None
    if named and named.env != given.env:
        raise USAGE(
            f"{given.path}, in --command, has other variables than {named.path}",
            "Name the same provider in --command and in --api-provider, or leave one out.",
        )
    return given


def _provider_in_command(spec: SpawnOptions) -> secrets.Provider | None:
    if spec.backend != "claude-code" or not spec.command:
        return None
    forms = command_forms.of(spec)
    return claude_settings.provider_in(identity.parse(forms.plain).argv, forms.provider_file)


def _require_program(
    backend: BackendSpec, names: tuple[str, ...], spec: SpawnOptions, context: Context
) -> None:
    program = names[0]
    # Only the worker's shell, in a worktree that is not made yet, can tell what these name.
    if "$" in program or ("/" in program and not program.startswith(("/", "~"))):
        return
    if programs.find_any(names, spec.remote_env.get("PATH", "")):
        return
    if not login.find_program(names, context.settings.shell_init):
        raise backend.missing(login.not_found(program, context.settings.name), backend.install_hint)


def prepare(
    job: Job,
    spec: SpawnOptions,
    task: str,
    workspace: Workspace,
    context: Context,
    previous: Job | None = None,
    hidden: Sequence[str] = (),
) -> None:
    """Write what the supervisor needs. `previous` is the ended worker that this one resumes.

    `hidden` are secrets to keep out of its output, besides the keys in its environment.
    """
    backend = backends.for_spawn(spec, context.settings)
    earlier = _earlier_task(workspace) if previous else ""
    # A resume that was undone, and is now repeated, has added its prompt to the file already.
    is_listed = f"\n\n{earlier}".endswith(f"\n\n{task}")
    whole = earlier if is_listed else "\n\n".join(filter(None, [earlier, task]))
    conversation = _conversation_of(previous, spec) if previous else None
    if conversation:
        prompt = instructions.after_restart(spec, workspace, task)
    else:
        prompt = instructions.first_message(spec, workspace, whole)
    rules = f"{instructions.rules(spec, workspace)}\n"
    workspace.write_file(workspace.task_file, whole.encode())
    workspace.write_file(f"{workspace.context_dir}/INSTRUCTIONS.md", rules.encode(), sync=False)
    if backend.spec.task_from in ("keyboard", "stdin"):
        durable.write_file(job.path(PROMPT_FILE), prompt.encode(), sync=False)
    secrets.store(job, secrets.Secrets(_provider(spec, context), spec.remote_env, [*hidden]))
    configured = added_backends.spec_of(spec.backend, context.settings)
    durable.write_json(job.path(PLAN_FILE), AgentPlan.of(spec, workspace, conversation, configured))
    with state.change(job) as known:
        known.task_offered = backend.spec.task_from != "keyboard"
        known.task_delivered = backend.spec.task_from == "files"
        known.become("unknown" if known.task_delivered else "starting")
        if previous:
            known.follow_up_at = os.stat(workspace.task_file).st_mtime


def _earlier_task(workspace: Workspace) -> str:
    try:
        with open(workspace.open_file(workspace.task_file), "rb") as file:
            return file.read(MAX_TEXT_BYTES).decode(errors="replace")
    except FileNotFoundError:
        return ""


def _conversation_of(previous: Job, spec: SpawnOptions) -> str | None:
    """Return the conversation to resume, if the same backend had one and still has it."""
    with suppress(OrcaError):
        plan, known = read_plan(previous), state.read(previous)
        if plan.options.backend != spec.backend:
            return None
        if not known.task_delivered:
            return plan.conversation
        if backends.for_spec(plan.backend).can_resume(known.transcript or ""):
            return known.conversation
    return None


def await_delivery(job: Job, seconds: float) -> AgentActivity:
    """Wait until the agent has its task, is held up by a screen, or has ended."""

    def is_settled() -> bool:
        known = state.read(job)
        is_held_up = known.activity == "needs_input" or known.error is not None
        return known.task_delivered or is_held_up or job.has(records.EXIT)

    wait_for(is_settled, seconds)
    return activity.read(job)
