"""The node's part in `-n auto`."""

from node_agent.protocol.agents import AgentSpec
from node_agent.protocol.dispatch import provider_of
from node_agent.protocol.errors import OrcaError
from node_agent.protocol.placement import AskOffer, Offer
from node_agent.system import policy, programs, resources
from node_agent.system.context import Context
from node_agent.workers import probe, repeats
from node_agent.workers.agents import backends, secrets


def offer(request: AskOffer, context: Context) -> Offer:
    backend, named = policy.backend_named(request.probe.backend or ""), request.probe.api_provider
    report = probe.probe(request.probe, context)
    asked = [room for room in report.providers if room.provider == provider_of(backend, named)]
    report.gaps = [gap for gap in report.gaps if all(gap != room.refusal for room in asked)]
    keyed = [room for room in report.providers if _has_key(room.provider, backend, context)]
    return Offer(
        report=report,
        providers=asked if named else keyed or asked,
        unfinished=sum(brief.holds_slot for brief in repeats.roll_call(request.sessions, context)),
        load=resources.load()[0],
        has_gpus=programs.find("nvidia-smi") is not None,
    )


def _has_key(provider: str, backend_name: str, context: Context) -> bool:
    backend = backends.named(backend_name)
    # Only for these do we know what a key looks like. Any other is given one only when asked.
    if not backend.has_hooks:
        return False
    try:
        settings = secrets.load_provider(provider, context.settings)
        backend.check(AgentSpec(backend=backend_name), [], settings)
    except OrcaError:
        return False
    return True
