"""What a spawn leaves for the supervisor and for later calls. It holds no secret."""

import os
from typing import Any

from msgspec import Struct, convert, structs, to_builtins

from node_agent.jobs.registry import Job
from node_agent.protocol.backends import SPECS, BackendSpec
from node_agent.protocol.errors import STATE_UNREADABLE
from node_agent.protocol.options import chosen, declared, from_arguments
from node_agent.protocol.spawn_options import SpawnOptions
from node_agent.system.store import beneath, durable
from node_agent.system.store.regular import open_regular
from node_agent.workers.sandbox import confinement

PLAN_FILE = "agent-plan.json"
# The first message: the task, with our instructions around it.
PROMPT_FILE = "agent-prompt.md"


class Workspace(Struct, kw_only=True):
    """Where the worker works. Paths are absolute."""

    worktree: str
    main_checkout: str
    git_common_dir: str
    branch: str  # As on the node: node-gpu1/fix.
    base_branch: str  # Without a remote's name: main.
    # False where the base came from the PM, because the node cannot reach origin.
    has_origin: bool = True
    # False where the branch holds the user's uncommitted files, which a push would publish; and in
    # a sandbox, which hides the credentials.
    may_push: bool = True
    # In a sandbox: the job id under which its confinement is stored.
    sandbox_id: str | None = None

    @property
    def context_dir(self) -> str:
        return f"{self.worktree}/.orca-worker"

    @property
    def task_file(self) -> str:
        return f"{self.context_dir}/TASK.md"

    def open_file(self, path: str) -> int:
        """Open a regular file in the worktree. In a sandbox, no link there is followed."""
        return beneath.open_file(self.worktree, path) if self.sandbox_id else open_regular(path)

    def write_file(self, path: str, data: bytes, *, sync: bool = True) -> None:
        if self.sandbox_id:
            beneath.write_file(self.worktree, path, data, sync=sync)
        else:
            durable.write_file(path, data, sync=sync)

    def may_name(self, path: str) -> bool:
        """Return whether we read `path` on the agent's word. In a sandbox, it must be its own."""
        if self.sandbox_id is None:
            return True
        return os.path.normpath(path) == path and path.startswith(
            f"{confinement.directory_of(self.sandbox_id)}/"
        )


class StoredSpec(Struct, kw_only=True, omit_defaults=True):
    """The options that release 0.1 knows. It refuses any other field here, so never add one."""

    backend: str
    command: str | None = None
    api_provider: str | None = None
    model: str | None = None
    runtime_profile: str | None = None
    trust_worktree: bool = False
    verify_cmds: list[str] = []
    pr: bool = False
    remote_env: dict[str, str] = {}  # Always empty, since it may hold secrets.
    resume: bool = False
    # The one exception. Release 0.1 would resume the worker unconfined if it could read its plan.
    sandbox: bool = False


class AgentPlan(durable.Record):
    """The contents of agent-plan.json. Read the worker's options from `options`."""

    spec: StoredSpec
    workspace: Workspace
    # The backend's name for a conversation to go on with.
    conversation: str | None = None
    # Every other stored option that is not at its default, by name.
    more_options: dict[str, Any] = {}
    # A backend from the node's config, which may be edited while the worker runs.
    added_backend: dict[str, Any] | None = None

    @classmethod
    def of(
        cls,
        options: SpawnOptions,
        workspace: Workspace,
        conversation: str | None,
        backend: BackendSpec | None = None,
    ) -> "AgentPlan":
        stored = {field.name for field in declared(type(options)) if field.option.stored}
        rest = {name: value for name, value in chosen(options).items() if name in stored}
        spec = {name: rest.pop(name) for name in StoredSpec.__struct_fields__ if name in rest}
        added = to_builtins(backend) if backend and backend.name not in SPECS else None
        return cls(StoredSpec(**spec), workspace, conversation, rest, added)

    @property
    def backend(self) -> BackendSpec:
        name = self.spec.backend
        if self.added_backend is None:
            # One that only a later release has built in can still be typed into.
            return SPECS.get(name) or BackendSpec(name=name)
        fields = BackendSpec.__struct_fields__
        known = {key: value for key, value in self.added_backend.items() if key in fields}
        return convert(known | {"login": None}, BackendSpec)

    @property
    def options(self) -> SpawnOptions:
        """The stored options that this release knows. The others are at their defaults."""
        # Release 0.1 stored the branch only as it is named on the node.
        stored = {"branch": self.workspace.branch.partition("/")[2]}
        stored |= structs.asdict(self.spec) | self.more_options
        return from_arguments(SpawnOptions, stored)

    def options_for_resume(self, given: SpawnOptions) -> SpawnOptions:
        """Return `given`, with each option that it leaves out as this worker had it."""
        before = self.options
        kept = {
            field.name: getattr(before, field.name)
            for field in declared(SpawnOptions)
            if getattr(given, field.name) in (field.default, "")
            and (before.backend == given.backend or not field.option.per_backend)
        }
        return structs.replace(given, **kept)


def read_plan(job: Job) -> AgentPlan:
    plan = job.read(PLAN_FILE, AgentPlan)
    if plan is None:
        raise STATE_UNREADABLE(f"{job.path(PLAN_FILE)} is missing", "Stop the job, and spawn anew.")
    return plan


def read_prompt(job: Job) -> str:
    with open(job.path(PROMPT_FILE), "rb") as file:
        return file.read().decode()
