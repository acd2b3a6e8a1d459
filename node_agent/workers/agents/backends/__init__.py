"""One module for each backend, named after it, that defines `BACKEND`."""

from importlib import import_module

from node_agent.workers.agents.backends.base import Backend


def named(name: str) -> Backend:
    """`name` is one of `system.harness.BACKENDS`."""
    backend: Backend = import_module(f"{__name__}.{name.replace('-', '_')}").BACKEND
    return backend
