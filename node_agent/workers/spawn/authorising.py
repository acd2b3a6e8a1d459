"""A spawn's first step: all that needs the controller, and the checks that waiting cannot pass."""

from msgspec import Struct, structs

from node_agent.protocol import digests
from node_agent.protocol.dispatch import Spawn
from node_agent.protocol.errors import USAGE
from node_agent.protocol.spawn_options import SpawnOptions
from node_agent.system.config import added_backends
from node_agent.system.context import Context
from node_agent.workers import listing
from node_agent.workers.admission import authority
from node_agent.workers.agents import backends, command_forms, identity, start
from node_agent.workers.agents.plan import PLAN_FILE, AgentPlan
from node_agent.workers.repos import base, supplies
from node_agent.workers.spawn import confining
from node_agent.workers.spawn.source import CloneSource


class AuthorisedSpawn(Struct, kw_only=True):
    """A spawn that may start once there is room. Its `remote_env` may hold secrets."""

    # Without its receipt. For a resume, the options include those that the worker keeps.
    request: Spawn
    # The prompt, or the task that was part of `--command`.
    task: str
    # The coding agents that asked for the spawn, nearest first, as the policy judges them.
    harness_chain: list[str]
    receipt_sha256: str | None
    # How the worker's tree will differ from the PM's checkout.
    warnings: list[str]


def authorise(request: Spawn, source: CloneSource, context: Context) -> AuthorisedSpawn:
    """Fetch what the worktree needs, consume the receipt, and check that the agent could start."""
    # This comes first because its refusals make the PM send more and repeat the request.
    warnings = _fetch_base(request, source, context)
    chain = authority.authorise(request, context.settings)
    request = structs.replace(request, options=_final_options(request, context))
    task = check_agent(request.options, context)
    confining.check(request, source.clone, context.settings)
    return AuthorisedSpawn(
        request=structs.replace(request, receipt=None),
        task=task,
        harness_chain=chain,
        receipt_sha256=digests.sha256(request.receipt) if request.receipt else None,
        warnings=warnings,
    )


def check_agent(options: SpawnOptions, context: Context) -> str:
    """Refuse an agent that could not start as asked, and return its task."""
    backend = backends.for_spawn(options, context.settings)
    if command := command_forms.plain(options):
        identity.check(options.backend, command, added_backends.all_specs(context.settings))
    task = command_forms.task(options, options.prompt)
    start.check(options, task, context)
    if options.fix_rounds and backend.is_one_shot:
        raise USAGE(
            "--fix-rounds needs an agent that reads messages, and a one-shot run reads none",
            "Use --retries N, which restarts it in its worktree with the failure.",
        )
    return task


def _fetch_base(request: Spawn, source: CloneSource, context: Context) -> list[str]:
    """Get the base commit with its tags, submodules and Git LFS files. Return any warnings."""
    pm = request.pm_checkout
    warnings = [*pm.left_out] if pm else []
    if request.options.resume:
        return warnings
    if not request.base_fetched:
        base.require_base(source.clone, request.repo, context)
    return warnings + supplies.gather(source.clone, request.repo, pm, source.login_git, context)


def _final_options(request: Spawn, context: Context) -> SpawnOptions:
    """A resumed worker keeps each option that is not given again; above all, whose key it uses."""
    previous = listing.named(request.session) if request.options.resume else None
    plan = previous.job.read(PLAN_FILE, AgentPlan) if previous else None
    options = plan.options_for_resume(request.options) if plan else request.options
    before = plan.options if plan else None
    return confining.with_choice(request.session, options, before, context.settings)
