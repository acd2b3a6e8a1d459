"""The message that `land --fix` sends to a worker whose work did not land."""

import shlex

from node_agent.protocol.landing import Landing

_FINISH = "Commit the result, and write STATUS.json again as you did before. Do not push."


def fix_request(
    landing: Landing,
    reason: str,
    target: str,
    start: str | None,
    snapshot: str | None,
    secrets: list[str],
) -> str:
    """Ask for a rebase onto the commit `target`, of what follows `start` if that is given.

    `snapshot` is a commit of the user's uncommitted files, whose changes the worker has copied.
    `secrets` are files from the user's checkout that it has committed.
    A rebase, unlike a merge, is among the commands that a worker may run without asking.
    """
    rebase = f"git rebase --onto {target} {start}" if start else f"git rebase {target}"
    paragraphs = [
        f"Your work did not land in {landing.into}: {reason}",
        f"{landing.into} is now at {target}, which your repository already has. "
        f"Move your commits onto it:\n\n    {rebase}",
        "If that stops at a conflict, keep what both sides meant, then run `git add`, "
        "`git commit --no-edit` and `git rebase --continue`.",
    ]
    if snapshot:
        paragraphs.append(
            f"The changes in {snapshot} are the user's own uncommitted ones. "
            "Drop any copy of that commit, and take its changes out of your commits."
        )
    if secrets:
        paragraphs.append(
            "A later commit that deletes those files is not enough. After the rebase, run:\n\n"
            f"    git reset --soft {target}\n"
            f"    git rm --cached --ignore-unmatch -- {shlex.join(secrets)}"
        )
    for result in landing.verification:
        if result.exit_code:
            paragraphs.append(f"Then make `{result.command}` pass. It printed:\n\n{result.output}")
    # A command's output may hold a NUL, which no message can.
    return "\n\n".join([*paragraphs, _FINISH]).replace("\0", "")
