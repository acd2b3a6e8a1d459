"""What `status` says of a worker. Starting one is in `dispatch`, which status need not import."""

from typing import Any, Literal

from node_agent.protocol.agents import Activity
from node_agent.protocol.jobs import JobStatus
from node_agent.protocol.sandbox import SandboxLevel

ReportStatus = Literal["running", "blocked", "done", "failed", "stopped"]
MAX_CHANGED_FILES = 200


class WorkerStatus(JobStatus, tag="worker", kw_only=True):
    """A job that is a coding agent. A field is None where it does not apply or is not known."""

    backend: str | None = None
    provider: str | None = None
    model: str | None = None
    # Its program answers once and exits, so its exit code tells how it went.
    one_shot: bool = False
    # The level at which it is confined. None means that it is not.
    sandbox: SandboxLevel | None = None
    # As the PM named it, and as it is on the node.
    branch: str | None = None
    remote_branch: str | None = None
    base_sha: str | None = None
    # Whether it counts against its provider's leases, `max_workers` and the session cap.
    holds_slot: bool = True

    # These are the fields of `AgentActivity`, for as long as the job lives.
    activity: Activity | None = None
    activity_since: float | None = None
    task_delivered: bool | None = None
    last_message: str | None = None
    question: str | None = None
    question_id: str | None = None
    screen: str | None = None
    background_tasks: list[str] = []
    agent_error: str | None = None
    retry_at: float | None = None
    seconds_since_output: float | None = None
    # While it is `working`: the tool that is running, from the agent's own record.
    current_step: str | None = None

    status_file: str | None = None
    # What that file says, cut to size.
    report: dict[str, Any] | None = None
    # Its `status`, if that is a known one and was written in this round of work.
    reported: ReportStatus | None = None
    # Why there is a file but no `reported`.
    report_problem: str | None = None

    # What git says. `dirty_files` and the pull request come only with `full` detail.
    tip_sha: str | None = None
    commits_ahead: int | None = None
    pushed: bool | None = None
    dirty_files: int | None = None
    git_problem: str | None = None
    # The name of its clone, and the first `MAX_CHANGED_FILES` paths that it has changed there.
    repository: str | None = None
    changed_files: list[str] = []
    # For each of those paths that other workers change too, their names.
    overlaps: dict[str, list[str]] = {}
    pr_state: str | None = None
    pr_number: int | None = None
    pr_url: str | None = None
    pr_problem: str | None = None
    # The stored result of the verify commands on `tip_sha`, if they have run on that commit.
    verified: bool | None = None
    verify_failure: str | None = None
    # The end of what the command that failed printed.
    verify_output: str | None = None
    # It is done, and the node is verifying that commit or sending a failure back to the agent.
    checking: bool = False
    # With `--fix-rounds`: how many it may have, has had, and why the last was not sent.
    fix_rounds: int | None = None
    fix_rounds_used: int | None = None
    fix_obstacle: str | None = None
    # The PM's branch that has all its commits.
    merged_into: str | None = None
    cleaned_up: bool = False
