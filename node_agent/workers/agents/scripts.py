"""The two shell scripts through which an agent reaches `hook.main` in this worker's own build."""

import shlex

from node_agent.jobs.registry import Job
from node_agent.system.store import build, durable
from node_agent.workers.agents import hook, pending_message

HOOK_SCRIPT = "bin/orca-hook"
_EDITOR = "orca-editor"


def install(job: Job, hook_directory: str, env: dict[str, str], *, in_sandbox: bool) -> None:
    """Write both scripts, and make ours the editor in `env`."""
    python = shlex.join(build.entry_argv("hook"))
    directory = shlex.quote(hook_directory)
    typing_flag = shlex.quote(pending_message.typing_flag(job))
    own_editor = env.get("VISUAL") or env.get("EDITOR") or "vi"
    shortcut = f'[ "$1" = PreToolUse ] && [ ! -e {typing_flag} ] && exec cat'
    # What a hook prints enters the model's context, and its exit code can block the agent.
    _write(
        job,
        HOOK_SCRIPT,
        "exec >/dev/null 2>&1",
        *([] if in_sandbox else [shortcut]),  # A sandbox hides the flag.
        f'{python} event {directory} "$PPID"',
        "exit 0",
    )
    _write(
        job,
        f"bin/{_EDITOR}",
        f'{python} edit {directory} "$1" >/dev/null 2>&1',
        f"[ $? = {hook.NOT_OURS} ] || exit 0",
        f'{own_editor} "$@"',
    )
    # By name, since the agents split $VISUAL at spaces and a home directory may hold one.
    env["PATH"] += f":{job.path('bin')}"
    env["VISUAL"] = _EDITOR


def _write(job: Job, name: str, *lines: str) -> None:
    script = "\n".join(["#!/bin/sh", *lines, ""]).encode(errors="surrogateescape")
    durable.write_file(job.path(name), script, mode=0o700, sync=False)
