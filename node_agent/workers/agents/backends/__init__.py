"""The backends of `protocol.backends` at work. One with hooks has a module with its `Driver`."""

from importlib import import_module

from node_agent.protocol.backends import SPECS
from node_agent.protocol.spawn_options import SpawnOptions
from node_agent.workers.agents import command_forms, identity
from node_agent.workers.agents.backends import one_shot
from node_agent.workers.agents.backends.base import Backend


def of(spec: SpawnOptions) -> Backend:
    """Return the backend of a spawn, as its command runs it."""
    backend, forms = named(spec.backend), command_forms.of(spec)
    if forms.task_file and one_shot.is_asked_for(backend.spec, identity.parse(forms.plain).argv):
        return one_shot.OneShot(backend)
    return backend


def named(name: str) -> Backend:
    spec = SPECS[name]
    if spec.driver is None:
        return Backend(spec)
    backend: Backend = import_module(f"{__name__}.{spec.driver}").Driver(spec)
    return backend
