"""Making a new worktree ready for its worker: the setup command, and METADATA.json."""

import time

import msgspec

from node_agent.protocol.dispatch import SETUP_FAILED, SETUP_SECONDS
from node_agent.protocol.spawn_options import SpawnOptions
from node_agent.system.context import Context
from node_agent.system.store import beneath
from node_agent.workers.agents.secrets import PROVIDER_PREFIXES, hide
from node_agent.workers.record import WorkerRecord
from node_agent.workers.repos import copied_files
from node_agent.workers.repos.worktrees import Worktree

METADATA_FILE = "METADATA.json"
_METADATA_SCHEMA = "multi-agent-orchestration.worktree-metadata.v1"
_SHOWN_CHARS, _SHOWN_LINES = 8000, 30


def run_setup(
    command: str, worktree: Worktree, variables: dict[str, str], context: Context
) -> None:
    """Run the setup command. A lost connection ends it; its daemons end with the job."""
    from node_agent.jobs import oneoff

    context.peer.note("running setup_command")
    # Its output may be shown, and it has no use for a model's key.
    keys = " ".join(f"${{!{prefix}@}}" for prefix in PROVIDER_PREFIXES)
    ran = oneoff.run(
        worktree.command(f"unset {keys}; exec 2>&1; {command}"),
        worktree.path,
        context,
        timeout=SETUP_SECONDS,
        max_output_chars=_SHOWN_CHARS,
        variables=variables,
        tag=worktree.job_id,
    )
    if ran.exit_code:
        ending = f"took over {SETUP_SECONDS} s" if ran.timed_out else f"exited {ran.exit_code}"
        output = hide(copied_files.keys(worktree), ran.stderr + ran.stdout)
        said = output.splitlines()[-_SHOWN_LINES:]
        raise SETUP_FAILED(
            "\n  ".join([f"setup_command {ending}, and nothing was started", *said]),
            "Correct `setup` in .orca-fleet.toml, or for this node alone: "
            f"orca-ctl config set -n {context.settings.name} setup_command COMMAND",
        )


def write_metadata(record: WorkerRecord, options: SpawnOptions) -> None:
    """Write METADATA.json for the worker and other tools. We never read it: workers can edit it."""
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
            "worker_backend": options.backend,
            "api_provider": options.api_provider,
            "model": options.model,
            "runtime_profile": options.runtime_profile,
        },
        "remote_dispatch": {
            "node": record.node,
            "receipt_sha256": record.receipt_sha256,
            "key_source_node": record.node,
        },
        "verification": {"required": options.require_verification, "commands": options.verify_cmds},
    }
    text = msgspec.json.format(msgspec.json.encode(metadata)) + b"\n"
    beneath.write_file(worktree.path, f"{worktree.context_dir}/{METADATA_FILE}", text)
