"""The controller's side of an installation, which takes one ssh session."""

import hashlib
import json
import shlex
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

from controller.archive import building, installer, sources
from controller.link.channel import RC_FILES, Channel
from controller.ssh import Endpoint
from node_agent.protocol.errors import INSTALL_FAILED, PYTHON_UNAVAILABLE, Exit, OrcaError
from node_agent.protocol.link import LinkError

_SHELL_READY = b"orca-shell-ready\n"
_RECEIVER = (
    f"import os, sys; os.write(1, {installer.MARKER!r}); source = sys.stdin.buffer; "
    "exec(source.read(int(source.readline())))"
)
_FIND_TOOLS = f"""
import json, os, shutil, sys
found = {{n: shutil.which(n, path=os.environ["ORCA_SEARCH_PATH"]) for n in ("tmux", "git")}}
found["python"] = sys.version.split()[0] + " at " + sys.executable
os.write(1, {installer.MARKER!r} + json.dumps(found).encode() + {installer.END_MARKER!r})
""".encode()
_FIND_SECONDS = 90
_STEP_SECONDS = 180


def install(endpoint: Endpoint, notify: Callable[[str], None]) -> bool:
    """Install or repair our build on the node. Return whether anything changed."""
    channel = Channel(endpoint, endpoint.shell_argv())
    try:
        _start_script(channel)
        channel.link.skip_to(installer.MARKER, _STEP_SECONDS)
        source = Path(installer.__file__).read_bytes()
        channel.link.write(b"%d\n%s" % (len(source), source))
        target = building.Target.parse(_read_message(channel)["target"])
        archive = building.archive(target, notify=notify).read_bytes()
        order = {
            "build": sources.build_id(),
            "launcher": endpoint.launcher(),
            "size": len(archive),
            "sha256": hashlib.sha256(archive).hexdigest(),
        }
        channel.link.write(json.dumps(order).encode() + b"\n" + archive)
        changed: bool = _read_message(channel)["changed"]
    except LinkError as error:
        raise _failure(channel, error) from error
    finally:
        channel.close()
    if changed:
        notify(f"installed build {sources.build_id()} ({target}) on {endpoint.name}")
    return changed


def find_tools(endpoint: Endpoint) -> dict[str, str | None]:
    """Return the `python`, `tmux` and `git` that an installation would record, and install none."""
    channel = Channel(endpoint, endpoint.shell_argv())
    try:
        channel.link.write(_script(endpoint))
        channel.link.skip_to(installer.MARKER, _FIND_SECONDS)
        channel.link.write(b"%d\n%s" % (len(_FIND_TOOLS), _FIND_TOOLS))
        return dict(_read_message(channel))
    except LinkError as error:
        raise _failure(channel, error) from error
    finally:
        channel.close()


def _start_script(channel: Channel) -> None:
    try:
        channel.link.write(_script(channel.endpoint))
        channel.await_marker(_SHELL_READY)
    except LinkError as error:
        if not channel.was_refused_by_the_node():
            raise
        said = channel.process.stderr_text() or "it said nothing"
        raise INSTALL_FAILED(
            f"{channel.endpoint.name}: the account's shell ended before it ran our command: {said}",
            f"If {RC_FILES} there exits or starts tmux, keep that for interactive shells.",
        ) from error


def _script(endpoint: Endpoint) -> bytes:
    variables = {
        "wanted": endpoint.python or "",
        "preferred": sys.executable if endpoint.alias is None else "",
        "receiver": _RECEIVER,
    }
    settings = "".join(f"{name}={shlex.quote(value)}\n" for name, value in variables.items())
    search = Path(__file__).with_name("find_python.sh").read_bytes()
    return b"echo " + _SHELL_READY + settings.encode() + search


def _read_message(channel: Channel) -> Any:
    channel.link.skip_to(installer.MARKER, _STEP_SECONDS)
    return json.loads(channel.link.skip_to(installer.END_MARKER, _STEP_SECONDS))


def _failure(channel: Channel, error: LinkError) -> OrcaError:
    endpoint = channel.endpoint
    if not channel.was_refused_by_the_node():
        return channel.unreachable(error)
    if channel.process.exit_code(0) == Exit.PRECONDITION:
        missing = f"{endpoint.python} is not" if endpoint.python else "no Python there is"
        return PYTHON_UNAVAILABLE(
            f"{endpoint.name}: {missing} CPython 3.10 or later",
            f"Install one, or name it: orca-ctl provision -n {endpoint.name} --python PATH",
        )
    return INSTALL_FAILED(
        f"{endpoint.name}: {channel.process.stderr_text() or error}",
        "The account needs a working shell, and 10 MB free under ~/.local.",
    )
