"""One module for each backend, named after it, that defines `BACKEND`."""

from importlib import import_module

from node_agent.protocol.agents import AgentSpec
from node_agent.workers import command_forms, identity
from node_agent.workers.agents.backends import one_shot
from node_agent.workers.agents.backends.base import Backend


def of(spec: AgentSpec) -> Backend:
    """The backend of a spawn, as its command runs it."""
    backend, forms = named(spec.backend), command_forms.of(spec)
    if forms.task_file and one_shot.is_asked_for(spec.backend, identity.parse(forms.plain).argv):
        return one_shot.OneShot(backend)
    return backend


def named(name: str) -> Backend:
    """`name` is one of `system.harness.BACKENDS`."""
    backend: Backend = import_module(f"{__name__}.{name.replace('-', '_')}").BACKEND
    return backend
