"""The words for a landing, a verify command's result and a cleanup."""

from collections.abc import Iterator, Sequence
from textwrap import indent

from node_agent.protocol.delivery import KEPT_DAYS, Cleanup, Verification
from node_agent.protocol.landing import Landing

_SHOWN_NAMES = 20
_SHOWN_OUTPUT_LINES = 30


def describe_landing(landing: Landing) -> Iterator[str]:
    name, problem, cleanup = landing.session, landing.problem, landing.cleanup
    if landing.state == "kept":
        assert problem is not None
        yield f"{name} did not land: {problem.message} [{problem.code}]"
    elif landing.state == "landed":
        checked = "verified" if landing.verified else "NOT VERIFIED: it has no verify command"
        yield f"{name} landed in {landing.into} as {(landing.commit or '')[:10]}, {checked}"
    else:
        yield f"{name} is already merged into {landing.into}"
    yield from (indent(describe_verification(result), "  ") for result in landing.verification)
    warnings = landing.warnings
    if cleanup and cleanup.state == "cleaned":
        warnings = list(dict.fromkeys([*warnings, *cleanup.warnings]))
        yield "  cleaned up"
        yield from (f"  rescued {ref.holds}: {ref.ref}" for ref in cleanup.rescue_refs)
        if cleanup.kept_directory:
            place = f"{cleanup.node}:{cleanup.kept_directory}"
            yield f"  files that git does not hold stay for {KEPT_DAYS} days in {place}"
    yield from (f"  warning: {warning}" for warning in warnings)
    if problem and landing.state != "kept":
        yield f"  not finished: {problem.message} [{problem.code}]"
    if landing.fix_sent:
        yield "  sent back to its agent"
    if problem and problem.hint:
        yield f"  {'next' if landing.fix_sent else 'hint'}: {problem.hint}"


def describe_verification(result: Verification) -> str:
    if result.exit_code == 0:
        return f"passed ({result.seconds:g} s): {result.command}"
    how = "timed out" if result.timed_out else f"exit code {result.exit_code}"
    tail = result.output.splitlines()[-_SHOWN_OUTPUT_LINES:]
    return "\n  ".join([f"FAILED ({how}, {result.seconds:g} s): {result.command}", *tail])


def describe_cleanup(done: Cleanup) -> Iterator[str]:
    def did(past: str, verb: str) -> str:
        return f"  would {verb}" if done.state == "planned" else f"  {past}"

    headline = {
        "planned": "can be cleaned up",
        "already_cleaned": "was cleaned up before",
        "dropped": "is forgotten",
    }
    name = f"{done.session} on {done.node}"
    yield f"{name} {headline.get(done.state, 'is cleaned up')}: {done.because}"
    if done.was_running:
        yield f"{did('stopped', 'stop')} its job"
    for rescued in done.rescue_refs:
        yield f"{did('rescued', 'rescue')} {rescued.holds}: {rescued.ref}"
    if done.removed_ref:
        yield f"  removed {done.removed_ref}, whose work is merged"
    if done.unmerged_ref:
        yield f"  its commits are not merged, and stay here as {done.unmerged_ref}"
    if done.discarded_ignored:
        yield f"{did('discarded', 'discard')} its ignored files"
    if done.kept_directory:
        term = "until you delete it" if done.kept_whole else f"for {KEPT_DAYS} days"
        yield f"{did('kept', 'keep')} {term} in {done.node}:{done.kept_directory}"
        yield from (f"  {line}" for line in first_of(done.kept, done.kept_count))
    if done.kept_whole:
        yield f"  left the branch {done.remote_branch} on {done.node}"
    elif done.worktree:
        yield f"{did('removed', 'remove')} {done.worktree} and the branch {done.remote_branch}"
    else:
        yield f"{did('dropped', 'drop')} its ledger entry"
    yield from (f"warning: {warning}" for warning in done.warnings)


def first_of(lines: Sequence[str], count: int) -> Iterator[str]:
    """Yield the first of `count` lines, indented, and say how many more there are."""
    yield from (f"  {line}" for line in lines[:_SHOWN_NAMES])
    if count > _SHOWN_NAMES:
        yield f"  ... and {count - _SHOWN_NAMES} more"
