"""The node's providers, and which of them a backend can use."""

from node_agent.protocol.backends import BackendSpec
from node_agent.protocol.errors import OrcaError
from node_agent.protocol.frames import NodeSettings
from node_agent.protocol.spawn_options import SpawnOptions
from node_agent.system import config
from node_agent.system.store import durable
from node_agent.workers.agents import backends, secrets

_SUFFIX = ".settings.json"


def provider_names(settings: NodeSettings) -> list[str]:
    names = sorted(durable.list_directory(config.node_config_dir(settings)))
    return [n.removesuffix(_SUFFIX) for n in names if n.endswith(_SUFFIX) and n[0] != "."]


def has_key(provider: str, spec: BackendSpec, settings: NodeSettings) -> bool:
    backend = backends.for_spec(spec)
    # Only of these do we know what a key looks like. Any other gets one only when it is named.
    if not backend.spec.key_variables:
        return False
    try:
        backend.check(
            SpawnOptions(branch="", backend=spec.name),
            [],
            secrets.load_provider(provider, settings),
        )
    except OrcaError:
        return False
    return True
