"""Making a new worktree ready for its worker: the setup command, and METADATA.json."""

import time

from node_agent.protocol.agents import AgentSpec
from node_agent.protocol.dispatch import SETUP_FAILED, SETUP_SECONDS
from node_agent.protocol.errors import OrcaError
from node_agent.system import durable, login, programs
from node_agent.system.context import Context
from node_agent.system.ownership import TAG
from node_agent.workers.agents.secrets import chooses_provider
from node_agent.workers.record import WorkerRecord
from node_agent.workers.repos.worktrees import Worktree

METADATA_FILE = "METADATA.json"
_METADATA_SCHEMA = "multi-agent-orchestration.worktree-metadata.v1"
_SHOWN_BYTES, _SHOWN_LINES = 4000, 30


def run_setup(
    command: str, worktree: Worktree, variables: dict[str, str], context: Context
) -> None:
    """What it leaves running belongs to the job, and so ends with it."""
    context.peer.note("running setup_command")
    inherited = login.environment(context.settings.shell_init)
    # Its output may be shown, and it has no use for a model's key.
    env = {name: value for name, value in inherited.items() if not chooses_provider(name)}
    env |= {**variables, TAG: worktree.job_id}
    hint = f"Nothing was started. Mend it: orca-ctl config set -n {context.settings.name} "
    hint += "setup_command COMMAND"
    with login.bash(f"exec 2>&1\n{command}", worktree.path) as (argv, fd):
        try:
            done = programs.run(argv, timeout=SETUP_SECONDS, env=env, pass_fds=[fd])
        except OrcaError as error:
            raise SETUP_FAILED(f"setup_command took over {SETUP_SECONDS} s", hint) from error
    if done.exit_code:
        said = (done.stdout + done.stderr)[-_SHOWN_BYTES:].decode(errors="replace")
        tail = "".join(f"\n  {line}" for line in said.splitlines()[-_SHOWN_LINES:])
        raise SETUP_FAILED(f"setup_command exited with code {done.exit_code}{tail}", hint)


def write_metadata(record: WorkerRecord, agent: AgentSpec, must_verify: bool) -> None:
    """For the worker and for other tools. The worker can edit it, so we never read it."""
    worktree = record.worktree
    metadata = {
        "schema": _METADATA_SCHEMA,
        "created_at": time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(record.admitted_at)),
        "project": worktree.root,
        "worktree": worktree.path,
        "branch": worktree.branch,
        "base_ref": worktree.base_ref,
        "base_sha": worktree.base_sha,
        "session": {"id": record.session, "context": worktree.context_dir},
        "runtime": {
            "worker_backend": agent.backend,
            "api_provider": agent.api_provider,
            "model": agent.model,
            "runtime_profile": agent.runtime_profile,
        },
        "remote_dispatch": {
            "node": record.node,
            "receipt_sha256": record.receipt_sha256,
            "key_source_node": record.node,
        },
        "verification": {"required": must_verify, "commands": agent.verify_cmds},
    }
    durable.write_json(f"{worktree.context_dir}/{METADATA_FILE}", metadata, sync=False)
