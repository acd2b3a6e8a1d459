"""The node's part in `-n auto`."""

from node_agent.protocol.dispatch import provider_of
from node_agent.protocol.placement import AskOffer, Offer
from node_agent.system.config import added_backends
from node_agent.system.context import Context
from node_agent.system.process import resources
from node_agent.system.tools import gpus
from node_agent.workers import probe, repeats
from node_agent.workers.agents.providers import has_key


def offer(request: AskOffer, context: Context) -> Offer:
    backend, named = request.probe.backend or "", request.probe.api_provider
    spec = added_backends.all_specs(context.settings).get(backend)
    report = probe.probe(request.probe, context)
    asked = [room for room in report.providers if room.provider == provider_of(backend, named)]
    report.gaps = [gap for gap in report.gaps if all(gap != room.refusal for room in asked)]
    settings = context.settings
    if spec is None:  # The report says why, and another node's config may add it.
        usable = []
    elif named:
        usable = asked
    else:
        usable = [one for one in report.providers if has_key(one.provider, spec, settings)] or asked
    return Offer(
        report=report,
        providers=usable,
        unfinished=sum(brief.holds_slot for brief in repeats.briefs(request.sessions, context)),
        load=resources.load()[0],
        has_gpus=gpus.find_program() is not None,
    )
