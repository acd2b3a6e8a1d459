"""Turning any exception into one clear failure, for both ends."""

from contextlib import suppress

from node_agent.protocol.errors import INTERNAL, USAGE, Exit, OrcaError, from_os_error
from node_agent.system.store import durable, paths
from node_agent.system.store.text import printable

# What scripts written for the older tools look for on stderr.
PREFIXES = {
    Exit.PRECONDITION: "REMOTE_NODE_PRECONDITION",
    Exit.FULL: "PARKED_FOR_REMOTE_CAPACITY",
    Exit.UNREACHABLE: "REMOTE_NODE_DOWN",
    Exit.PM_FULL: "PARKED_FOR_REMOTE_CAPACITY",
}


def explain(error: Exception) -> OrcaError:
    """Return `error` as an OrcaError. An unexpected one also leaves its traceback in a file."""
    if isinstance(error, OrcaError):
        return error
    if isinstance(error, OSError):
        return from_os_error(error)
    if isinstance(error, UnicodeEncodeError):
        return USAGE(f"{error.object[:80]!r} is not valid UTF-8")
    import traceback

    report = f"{paths.state_dir()}/last-fault.txt"
    with suppress(OSError):
        trace = "".join(traceback.format_exception(error))
        durable.write_file(report, trace.encode(errors="replace"), sync=False)
    return INTERNAL(
        f"{type(error).__name__}: {error}",
        f"Check with `orca-ctl status` what took effect, and report this with {report}.",
    )


def as_text(error: OrcaError) -> str:
    """Format `error` for stderr, safe for a terminal."""
    message = error.message
    if error.exit_code in (Exit.FULL, Exit.PM_FULL):
        # The prefix says "parked", which alone would suggest that the command is waiting.
        message = f"refused for now: {message}"
    if error.code.startswith("PARKED_FOR_"):
        headline = f"{error.code}: {message}"
    else:
        headline = f"{PREFIXES.get(error.exit_code, 'error')}: {message} [{error.code}]"
    return printable(f"{headline}\nhint: {error.hint}" if error.hint else headline)


def as_fields(error: OrcaError) -> dict[str, object]:
    """Return the object that JSON output has under `error`."""
    message, hint = printable(error.message), printable(error.hint)
    fields = {"code": error.code, "message": message, "hint": hint}
    return {**fields, **error.details, **fields}
