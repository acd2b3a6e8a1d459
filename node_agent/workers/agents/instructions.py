"""What a worker is told besides its task, and the commands that it may run without asking."""

import re
import shlex

from node_agent.protocol.spawn_options import SpawnOptions
from node_agent.workers.agents.plan import Workspace

_LOCAL_GIT = ("status", "diff", "log", "show", "rev-parse", "add", "rm", "mv", "commit")
_COMMAND = r"""(?:\\.|'[^']*'|"(?:\\.|[^"\\])*"|>&|[^;&|\n'"\\])+"""
_OUTSIDE = "Most other commands wait for a person's approval, so prefer your file tools."
_IN_SANDBOX = (
    "You are in a sandbox, where no command needs approval. You can write only your worktree and"
    " $TMPDIR. If the task needs more, report that you are blocked."
)
_PUSH_OPTIONS = ("", "-u", "--set-upstream", "--force-with-lease", "-u --force-with-lease")


def allowed_prefixes(spec: SpawnOptions) -> list[list[str]]:
    """Commands that may be run with any further arguments."""
    git = [["git", verb] for verb in (*_LOCAL_GIT, "fetch", "rebase")]
    return git + [["gh", "pr", verb] for verb in ("create", "view") if spec.pr]


def allowed_pushes(workspace: Workspace) -> list[list[str]]:
    """The usual spellings of pushing the worker's own branch."""
    if not workspace.may_push:
        return []
    names = ("HEAD", workspace.branch, f"HEAD:{workspace.branch}")
    return [["git", "push", *how.split(), "origin", ref] for how in _PUSH_OPTIONS for ref in names]


def allowed_commands(spec: SpawnOptions, workspace: Workspace) -> list[str]:
    """Commands that may be run exactly as they are written, whole or part by part."""
    exact = [shlex.join(argv) for argv in allowed_pushes(workspace)]
    for line in [*spec.verify_cmds, *spec.allow_cmds]:
        exact += [line, *commands_in(line)]
    return list(dict.fromkeys(exact))


def commands_in(line: str) -> list[str]:
    """The commands of a list or a pipeline, which the agents judge one by one."""
    found = re.findall(_COMMAND, line, re.DOTALL)
    return [command.strip() for command in found if command.strip()]


def words_of(command: str) -> list[str]:
    """Nothing, where a quote in a comment or a here-document hides what the words are."""
    try:
        return shlex.split(command)
    except ValueError:
        return []


def first_message(spec: SpawnOptions, workspace: Workspace, task: str) -> str:
    if not task.strip():
        return f"You have no task yet. Say so, and wait for one.\n\n{rules(spec, workspace)}"
    # Our line comes first, so that a task that starts with / or ! is not taken for a command.
    return f"Your task:\n\n{task}\n\n{rules(spec, workspace)}"


def after_restart(spec: SpawnOptions, workspace: Workspace, task: str) -> str:
    """The first message of a worker that goes on with its earlier conversation."""
    restarted = "You were restarted, and your files are as you left them."
    more = f"Now do this:\n\n{task}" if task.strip() else "Go on with your task."
    return f"{restarted} {more}\n\n{rules(spec, workspace)}"


def pointer_to(path: str) -> str:
    return f"My message is too long for this terminal. Read all of {path} and do as it says."


def _use_of_origin(spec: SpawnOptions, workspace: Workspace) -> str:
    branch, base = shlex.quote(workspace.branch), shlex.quote(workspace.base_branch)
    if spec.dirty:
        return (
            "You start from a commit of the user's uncommitted files. Add commits on top of it."
            " Never amend it or push it, and rebase only when you are told to."
        )
    if spec.sandbox:
        return "You have no credentials for origin, so do not push. Rebase only when told to."
    if spec.start_from:
        push = f" You may run `git push -u origin {branch}`." if workspace.has_origin else ""
        return f"You start from a commit that the user chose. Rebase only when told to.{push}"
    if not workspace.has_origin:
        return f"There is no origin to fetch from or push to. Your base is pm/{base}."
    return f"You may run `git fetch`, `git rebase origin/{base}` and `git push -u origin {branch}`."


def rules(spec: SpawnOptions, workspace: Workspace) -> str:
    branch, base = shlex.quote(workspace.branch), shlex.quote(workspace.base_branch)
    steps = [
        f"You work unattended in the git worktree {workspace.worktree}, on the branch {branch}."
        " Stay in both.",
        *(
            f"Before you finish, run this exactly as written; it must pass: {c}"
            for c in spec.verify_cmds
        ),
        "Commit your work. Only commits are collected.",
        _use_of_origin(spec, workspace),
        *(f"You may run this without asking: {command}" for command in spec.allow_cmds),
        _IN_SANDBOX if spec.sandbox else _OUTSIDE,
    ]
    if spec.pr:
        steps.append(f"When the work is done, push it and run `gh pr create --base {base} ...`.")
    steps += [
        f"Keep {workspace.context_dir}/STATUS.json up to date, as one JSON object:"
        ' {"status": "running", "phase": "...", "progress": "...", "current_action": "...",'
        ' "blocker": null, "git": {"last_commit_sha": "...", "pr_url": null}}',
        'As your last step, set "status" to "done"; or to "blocked" or "failed", with the reason in'
        ' "blocker". Write the file again after each later message, even if nothing has changed.',
    ]
    return "\n".join(["How to work here:", *(f"- {step}" for step in steps)])
