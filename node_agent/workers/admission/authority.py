"""Who asks for a spawn, and whether this node's own policy lets them."""

from node_agent.protocol.dispatch import NO_AUTHORITY, Spawn
from node_agent.protocol.errors import USAGE
from node_agent.protocol.frames import NodeSettings
from node_agent.system import config
from node_agent.system.config.policy import Rules
from node_agent.system.process import harness
from node_agent.workers.admission import receipts


def rules(settings: NodeSettings) -> Rules:
    return Rules(config.node_config_dir(settings), settings.name)


def authorise(request: Spawn, settings: NodeSettings) -> list[str]:
    """Check the policy against the harnesses in the receipt, or else above us, and return them."""
    ours = rules(settings)
    backend, branch = request.options.backend, request.options.branch
    if request.receipt is None:
        chain = _own_chain(request.pm_harness, ours)
    elif request.pm_harness is not None:
        raise USAGE("a receipt names the PM's harness, so --pm-harness cannot", "Leave one out.")
    else:
        receipt = receipts.consume(
            request.receipt, ours, backend=backend, branch=branch, session=request.session
        )
        chain = receipts.chain_of(receipt)
    ours.check(chain, backend)
    return chain


def _own_chain(asserted: str | None, ours: Rules) -> list[str]:
    chain = ours.counted([name for name in harness.chain() if name in harness.EXECUTABLES])
    if not chain:
        raise NO_AUTHORITY(
            "this spawn has no receipt, and no harness among its ancestors",
            "Spawn with orca-ctl, which issues one; on this machine, use `-n local`.",
        )
    if asserted is not None and harness.canonical(asserted) != chain[0]:
        raise NO_AUTHORITY(
            f"--pm-harness says {asserted}, but the nearest harness is {chain[0]}",
            "It can only assert what the ancestry shows. Correct it, or leave it out.",
        )
    return chain
