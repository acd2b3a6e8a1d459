"""The backends of `protocol.backends` at work. One with hooks has a module with its `Driver`."""

from importlib import import_module

from node_agent.protocol.backends import BackendSpec
from node_agent.protocol.frames import NodeSettings
from node_agent.protocol.spawn_options import SpawnOptions
from node_agent.workers.agents import command_forms, identity
from node_agent.workers.agents.backends import one_shot
from node_agent.workers.agents.backends.base import Backend
from node_agent.workers.agents.plan import AgentPlan


def for_spawn(options: SpawnOptions, settings: NodeSettings) -> Backend:
    """Return the backend of a worker that is about to start, or raise if the node has none such."""
    from node_agent.system.config import added_backends

    return _as_command_runs_it(added_backends.spec_of(options.backend, settings), options)


def for_plan(plan: AgentPlan) -> Backend:
    """Return the backend of a worker that has started."""
    return _as_command_runs_it(plan.backend, plan.options)


def for_spec(spec: BackendSpec) -> Backend:
    if spec.driver is None:
        return Backend(spec)
    backend: Backend = import_module(f"{__name__}.{spec.driver}").Driver(spec)
    return backend


def _as_command_runs_it(spec: BackendSpec, options: SpawnOptions) -> Backend:
    backend, forms = for_spec(spec), command_forms.of(options)
    if forms.task_file and one_shot.is_asked_for(spec, identity.parse(forms.plain).argv):
        return one_shot.OneShot(backend)
    return backend
