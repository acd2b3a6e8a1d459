"""Looking at what a worker has done: its commits, its edits, its pull request."""

import os

from node_agent.jobs import lookup, registry, state
from node_agent.jobs.registry import Job
from node_agent.protocol.delivery import NOT_A_WORKER, NOT_STARTED, Commit, PullRequest, Work
from node_agent.protocol.errors import OrcaError
from node_agent.system.store.text import path_as_text, some_of
from node_agent.system.tools import ref_files
from node_agent.workers import record as worker_records
from node_agent.workers.record import WorkerRecord
from node_agent.workers.repos import cleanups, copied_files, importing, landing_refs
from node_agent.workers.repos.worktrees import Worktree

LISTED = 100
_FETCHES_RECALLED = 30


def find_worker(session: str) -> tuple[Job, WorkerRecord]:
    """Return the latest worker of that name, even if a plain job has taken the name since."""
    for job in registry.named(session):
        if record := worker_records.read(job):
            verdict = state.judge(job)
            if verdict.starting or verdict.abandoned:
                raise NOT_STARTED(
                    f"the spawn of {session} is still under way, or was interrupted",
                    f"`orca-ctl stop {session}` ends it; `orca-ctl status` undoes what is left.",
                )
            return job, record
    if not registry.named(session):
        raise lookup.not_found(session)
    raise NOT_A_WORKER(
        f"{session} is a job, not a worker", f"`orca-ctl stop {session}` ends it; `gc` clears it."
    )


def as_recorded(job: Job, record: WorkerRecord) -> Work:
    """Return what is known of the work without asking git."""
    worktree = record.worktree
    return Work(
        node=record.node,
        session=record.session,
        job_id=job.id,
        spawn_id=record.spawn_id,
        remote_branch=worktree.branch,
        worktree=worktree.path,
        base_sha=worktree.base_sha,
        started_at=record.admitted_at,
        clone=worktree.root,
        verify_cmds=record.verify_cmds,
        sandboxed=worktree.sandboxed,
    )


def inspect(job: Job, record: WorkerRecord) -> Work:
    worktree, work = record.worktree, as_recorded(job, record)
    # After a cleanup, a branch of this name is another worker's.
    if cleanups.is_done(worktree) or not os.path.isdir(worktree.common_dir):
        return work
    git = worktree.clone.git
    try:
        work.tip = importing.tip(worktree)
    except OrcaError as error:  # A forced cleanup must still be possible.
        work.git_problem = f"{error.message}. {error.hint}" if error.hint else error.message
    if work.tip:
        start = fork_point(worktree, work.tip)
        work.commits = _commits(worktree, start, work.tip)
        work.commits_ahead = len(work.commits)
        if work.commits_ahead == LISTED:
            work.commits_ahead = count_commits(worktree, start, work.tip)
        work.committed_copies = copied_files.committed(worktree, start, work.tip)
        width = ("--stat=100", f"--stat-count={LISTED}", "--no-color", "--no-ext-diff")
        work.diffstat = path_as_text(
            git("-c", "core.quotePath=off", "diff", *width, start, work.tip)
        )
    try:
        changes = uncommitted(worktree)
        work.dirty_files, work.uncommitted = len(changes), changes[:LISTED]
        work.warnings = [note] if (note := stray_head(worktree)) else []
    except OrcaError as error:
        work.warnings = [f"whether anything is uncommitted is unknown: {error.message}"]
    if work.committed_copies:
        work.warnings.append(
            f"the worker has committed {some_of(work.committed_copies)}, copied from your "
            "checkout. Have it rewrite its commits before you merge them"
        )
    return work


def fork_point(worktree: Worktree, tip: str) -> str:
    """Return where the worker's own commits begin: later than its base, if it has rebased."""
    git, upstream = worktree.clone.git, f"refs/remotes/{worktree.base_ref}"

    starts = [worktree.base_sha]
    # `land --fix` has the worker rebase onto commits that origin may not have. If the target
    # already holds the whole branch, it says nothing of where the branch began.
    target = git.ref(landing_refs.target_ref(worktree))
    if target and git.ask("merge-base", "--is-ancestor", tip, target) is None:
        starts.append(target)

    def shared_with(*others: str) -> str:
        return git.ask("merge-base", tip, *starts, *others) or worktree.base_sha

    try:
        shared = shared_with(upstream)
    except OrcaError:
        if git.commit(upstream):
            raise
        return shared_with()
    # A cleanup that was cut short may have taken a sandboxed worker's repository, and its reflog.
    if shared != tip or not os.path.isdir(worktree.repository.common_dir):
        return shared
    moves = worktree.repository.git.reflog(worktree.ref, "%gs")
    if not any(entry.startswith("commit") for entry in moves):
        return tip  # It has only pulled.
    # The base branch has taken the worker's commits in, so look at it as it was before that.
    earlier = map(shared_with, git.reflog(upstream, "%H")[:_FETCHES_RECALLED])
    return next((shared for shared in earlier if shared != tip), worktree.base_sha)


def count_commits(worktree: Worktree, start: str, tip: str) -> int:
    return int(worktree.clone.git("rev-list", "--count", f"{start}..{tip}"))


def uncommitted(worktree: Worktree) -> list[str]:
    """Return the lines of `git status --short`."""
    shown = ("--porcelain", "-z", "--no-renames", "--untracked-files=all")
    return [path_as_text(line) for line in worktree.git()("status", *shown).split("\0") if line]


def stray_head(worktree: Worktree) -> str | None:
    """Return a warning if the worker has left its branch, which may then lack its commits."""
    if ref_files.is_checked_out(worktree.git_dir, worktree.ref):
        return None
    git = worktree.git()
    head = git.ask("symbolic-ref", "--quiet", "HEAD")
    if head == worktree.ref:
        return None
    where = f"on {path_as_text(head)}" if head else f"detached at {git('rev-parse', 'HEAD')[:12]}"
    return f"the worktree's HEAD is {where}, and not on {worktree.branch}"


def pull_request(record: WorkerRecord) -> PullRequest:
    from node_agent.system.tools import gh

    worktree = record.worktree
    git = worktree.clone.git
    try:
        importing.update_branch(worktree)  # `status` asks this, and must not wait for long.
        tip = git.commit(worktree.ref)
        own = git("rev-list", f"{fork_point(worktree, tip)}..{tip}").split() if tip else []
    except OrcaError as error:
        return PullRequest("unknown", problem=error.message)
    return gh.pull_request(worktree.root, worktree.branch, own, record.admitted_at)


def _commits(worktree: Worktree, start: str, tip: str) -> list[Commit]:
    shown = (f"--max-count={LISTED}", "--no-show-signature", "-z", "--format=%H %s")
    lines = filter(None, worktree.clone.git("log", *shown, f"{start}..{tip}", "--").split("\0"))
    return [
        Commit(sha, path_as_text(rest[:200])) for sha, _, rest in (x.partition(" ") for x in lines)
    ]
