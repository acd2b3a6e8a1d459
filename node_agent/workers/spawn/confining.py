"""Whether a spawn gets a sandbox, and whether the node can give it one."""

from __future__ import annotations

from typing import TYPE_CHECKING

from msgspec import structs

from node_agent.protocol.dispatch import Spawn
from node_agent.protocol.errors import USAGE
from node_agent.protocol.frames import NodeSettings
from node_agent.protocol.spawn_options import SpawnOptions, check_spawn
from node_agent.system import config
from node_agent.system.tools.git import Checkout
from node_agent.workers.admission import authority

if TYPE_CHECKING:
    from node_agent.workers.sandbox.planning import Planner


def with_choice(
    session: str, options: SpawnOptions, before: SpawnOptions | None, settings: NodeSettings
) -> SpawnOptions:
    """Return `options` with the last word on `sandbox`. `before` are a resumed worker's."""
    if before and options.sandbox and not before.sandbox:
        raise USAGE(
            f"{session} was spawned without a sandbox, and its worktree cannot be put in one",
            f"Go on from its commits with: orca-ctl spawn NEW --sandbox --from {session}",
        )
    if not options.resume and config.node_config(settings).sandbox:
        options = structs.replace(options, sandbox=True)
    if options.sandbox:
        check_spawn(session, options)
    return options


def check(request: Spawn, clone: Checkout, settings: NodeSettings) -> Planner | None:
    """Refuse a spawn that cannot be confined as it must be. Return its planner, if it has one."""
    planner = None
    if request.options.sandbox:
        from node_agent.workers.sandbox.planning import Planner

        planner = Planner(request.sandbox_settings, settings, clone)
    authority.rules(settings).check_sandbox(planner.support.level if planner else None)
    return planner
