"""Finding origin's default branch, which is the base unless another is configured."""

from contextlib import suppress

from node_agent.protocol.errors import OrcaError
from node_agent.system.store import durable
from node_agent.system.tools.git import FETCH_SECONDS, Checkout


class _LastAnswer(durable.Record):
    is_cache = True

    branch: str


def guess(checkout: Checkout) -> str:
    """Return the likely default branch without using the network, so that a fetch can start."""
    if last := _last_answer(checkout):
        return last
    head = None
    with suppress(OrcaError):
        head = checkout.git.ask("symbolic-ref", "--quiet", "refs/remotes/origin/HEAD")
    return head.removeprefix("refs/remotes/origin/") if head else "main"


def ask_origin(checkout: Checkout) -> str:
    """Ask origin, because a clone's origin/HEAD does not follow a change of the default branch.

    An origin whose HEAD names no branch has `main`, or else `master`.
    """
    usual = ("HEAD", "refs/heads/main", "refs/heads/master")
    answer = checkout.git("ls-remote", "--symref", "origin", *usual, timeout=FETCH_SECONDS)
    listed = [line.partition("\t") for line in answer.splitlines()]
    refs = [
        *(target[5:] for target, _, ref in listed if ref == "HEAD" and target.startswith("ref: ")),
        *(ref for _, _, ref in listed if ref in usual[1:]),
    ]
    branch = refs[0].removeprefix("refs/heads/") if refs else guess(checkout)
    if branch != _last_answer(checkout):
        durable.write_json(_path(checkout), _LastAnswer(branch), sync=False)
    return branch


def _last_answer(checkout: Checkout) -> str | None:
    last = durable.read_if_intact(_path(checkout), _LastAnswer)
    return last.branch if last else None


def _path(checkout: Checkout) -> str:
    return f"{checkout.orchestration_dir}/default-branch.json"
