"""A spawn's third step: making the worktree, and the files from which the agent is started."""

from node_agent.jobs import ports
from node_agent.jobs.registry import Job
from node_agent.protocol.dispatch import Spawn
from node_agent.system.context import Context
from node_agent.workers import record, worktree_setup
from node_agent.workers.agents import start as agent
from node_agent.workers.agents.plan import Workspace
from node_agent.workers.repos import copied_files, git_hooks, worktrees
from node_agent.workers.repos.populate import Population
from node_agent.workers.spawn.authorising import AuthorisedSpawn
from node_agent.workers.spawn.source import CloneSource


def prepare(
    job: Job,
    authorised: AuthorisedSpawn,
    admitted: record.WorkerRecord,
    previous: Job | None,
    source: CloneSource,
    context: Context,
) -> None:
    """Make all that the job's supervisor needs. `previous` is the job that a resume follows."""
    request, worktree = authorised.request, admitted.worktree
    if previous is None:
        warnings = _make_worktree(job, worktree, request, source, context)
        record.write_warnings(job, authorised.warnings + warnings)
    else:
        worktrees.check_isolation(worktree, at_base=False)
    worktree_setup.write_metadata(admitted, request.options)
    workspace = Workspace(
        worktree=worktree.path,
        main_checkout=worktree.root,
        git_common_dir=worktree.common_dir,
        branch=worktree.branch,
        base_branch=worktree.base_ref.partition("/")[2],
        has_origin=worktree.base_ref.startswith("origin/"),
        may_push=not (request.options.dirty or request.options.sandbox),
        sandbox_id=worktree.job_id if request.options.sandbox else None,
    )
    hidden = copied_files.keys(worktree)
    agent.prepare(job, request.options, authorised.task, workspace, context, previous, hidden)


def _make_worktree(
    job: Job, worktree: worktrees.Worktree, request: Spawn, source: CloneSource, context: Context
) -> list[str]:
    """Check the base out, with the setup command before what may depend on it. Return warnings."""
    variables = ports.variables(job) | request.options.remote_env
    source.login_git.job_id = worktree.job_id
    worktrees.create(worktree)
    population = Population(worktree, source.login_git, request.pm_checkout)
    population.lay_out(worktree.base_sha)
    warnings = copied_files.place(worktree, request.copied_files)
    population.before_setup()
    if request.setup_command:
        worktree_setup.run_setup(request.setup_command, worktree, variables, context)
        # The steps below would otherwise run in whatever repository the command left here.
        worktrees.check_isolation(worktree)
    warnings += population.after_setup()
    is_fresh = not (request.setup_command or population.has_filters)
    hooks = git_hooks.directory(worktree, is_fresh=is_fresh)
    warnings += git_hooks.run_post_checkout(
        worktree,
        hooks,
        context,
        job_id=worktree.job_id,
        variables=variables,
        pm=request.pm_checkout,
    )
    if not is_fresh or git_hooks.has_post_checkout(hooks):
        worktrees.check_isolation(worktree)
    return warnings
