"""The names of nodes and sessions that the shell offers as completions."""

import threading
import time
from contextlib import suppress

from click.shell_completion import CompletionItem

from controller import config
from controller.client.jobs import JobClient
from controller.client.opener import Opener
from node_agent.protocol.errors import OrcaError

# A node that is down must not freeze the prompt.
_TIMEOUT_SECONDS = 3


def candidates(kind: str, node: str | None, typed: str) -> list[CompletionItem]:
    """Return the `nodes` or `sessions` that start with what has been typed."""
    try:
        if kind == "nodes":
            names = [*config.known_nodes(), "local"]
        else:
            names = _sessions([node] if node else list(config.nodes()))
    except (OrcaError, OSError):
        return []
    return [CompletionItem(name) for name in sorted(set(names)) if name.startswith(typed)]


def _sessions(nodes: list[str]) -> list[str]:
    found: list[str] = []

    def ask(name: str) -> None:
        with (
            suppress(OrcaError, OSError),
            Opener().open(JobClient, name, may_install=False) as client,
        ):
            found.extend([job.session for job in client.status(include_gpus=False).jobs])

    askers = [threading.Thread(target=ask, args=(name,), daemon=True) for name in nodes]
    deadline = time.monotonic() + _TIMEOUT_SECONDS
    for asker in askers:
        asker.start()
    for asker in askers:
        asker.join(deadline - time.monotonic())
    return list(found)
