"""The entry point of orca-ctl. It starts ssh first, so the node boots while we import the rest."""

import _json  # type: ignore[import-not-found,unused-ignore]
import gc
import os
import sys

from controller.ssh import Endpoint, PipedProcess, is_node_name, is_ssh_alias
from node_agent.system.store import paths

TYPE_CHECKING = False  # Importing typing would delay the start of ssh.
if TYPE_CHECKING:
    from typing import Any

# Commands that can be so short that start-up matters, each with the module of the node's
# handlers that answers it. The node imports that while it waits for the request.
_SHORT_COMMANDS = {
    "cleanup": "delivery",
    "collect": "delivery",
    "diff": "review",
    "grep": "files",
    "land": "delivery",
    "launch": "jobs",
    "logs": "logs",
    "ls": "files",
    "patch": "patch",
    "probe": "workers",
    "pull": "transfer",
    "push": "transfer",
    "read": "files",
    "rollback": "patch",
    "run": "run",
    "spawn": "workers",
    "status": "status",
    "stop": "jobs",
}
_MAX_CONFIG_BYTES = 1 << 20


def main() -> None:
    try:
        code = _run()
    except KeyboardInterrupt:  # It came while modules were still being imported.
        code = 130
    # Everything is flushed and closed by now; tearing the interpreter down would only cost time.
    os._exit(code)


def _run() -> int:
    _fill_closed_streams()
    sys.stdout.reconfigure(errors="replace")  # type: ignore[union-attr]
    head_start = _start_early(sys.argv[1:])
    gc.disable()  # Imports leave no garbage, so looking for it would only cost time.
    from node_agent import lean_imports

    lean_imports.import_msgspec()
    lean_imports.import_click()
    from controller.cli.app import run

    gc.freeze()
    gc.enable()
    return run(sys.argv[1:], head_start)


def _fill_closed_streams() -> None:
    """Reopen closed stdio on /dev/null, or the ssh pipe could get fd 1 and receive our output."""
    for name, mode in (("stdin", "r"), ("stdout", "w"), ("stderr", "w")):
        if getattr(sys, name) is None:
            setattr(sys, name, open(os.devnull, mode))  # noqa: SIM115 - it stays open


def _start_early(words: list[str]) -> PipedProcess | None:
    """Start ssh to the node that the command most likely wants. If in doubt, start nothing."""
    options = words[: words.index("--")] if "--" in words else words
    if not options or options[0] not in _SHORT_COMMANDS or {"-h", "--help"} & set(options):
        return None
    try:
        nodes = _configured_nodes()
        name = _guess_node(options, [name for name in nodes if not name.startswith("_")])
        if name is None or name == "auto" or not is_node_name(name):
            return None
        entry = nodes.get(name, {})
        alias = entry.get("ssh_alias")
        if alias and not is_ssh_alias(alias):
            return None
        timeout = int(entry.get("connect_timeout_seconds", 10))
        endpoint = Endpoint(name, alias, timeout, entry.get("python"))
        return PipedProcess([*endpoint.serve_argv(), _SHORT_COMMANDS[options[0]]])
    except Exception:
        return None  # Loading the config properly will say what is wrong.


class _JsonRules:
    """What json's scanner asks of a decoder. Importing json itself would bring in `re`."""

    strict = True
    object_hook = object_pairs_hook = None
    parse_float = parse_constant = float
    parse_int = int


def _configured_nodes() -> "dict[str, dict[str, Any]]":
    try:
        with open(paths.config_file(), "rb") as file:
            text = file.read(_MAX_CONFIG_BYTES).decode().lstrip("\ufeff \t\r\n")
    except FileNotFoundError:
        return {}
    document, _end = _json.make_scanner(_JsonRules)(text, 0)  # type: ignore[arg-type]
    return dict(document.get("remote_nodes", {}))


def _guess_node(options: list[str], configured: list[str]) -> str | None:
    places = [at for at, word in enumerate(options) if word.startswith(("-n", "--node"))]
    if not places:
        return os.environ.get("ORCA_NODE") or (configured[0] if len(configured) == 1 else None)
    before, flag, name = [*options, ""][places[0] - 1 : places[0] + 2]
    may_be_a_value = before.startswith("-") and before != "--json"
    return name if flag in ("-n", "--node") and len(places) == 1 and not may_be_a_value else None
