"""Turning any exception into one clear failure, for both ends."""

from contextlib import suppress

from node_agent.protocol.errors import INTERNAL, USAGE, OrcaError, from_os_error
from node_agent.system import durable, paths


def explain(error: Exception) -> OrcaError:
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
