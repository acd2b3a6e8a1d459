"""What the PM asks for, and the gates that need no node."""

import os
import time

import msgspec

from controller import config
from node_agent.protocol.config import NodeEntry
from node_agent.protocol.dispatch import BACKEND_NOT_ALLOWED, NODE_DISABLED
from node_agent.protocol.errors import USAGE
from node_agent.protocol.receipts import RECEIPT_SCHEMA, Receipt
from node_agent.protocol.spawn_options import SpawnOptions, check_spawn
from node_agent.system.config.policy import Rules
from node_agent.system.process import harness
from node_agent.system.store import paths

_RECEIPT_SECONDS = 120


class Order(msgspec.Struct):
    """One spawn, whichever node it goes to. `options.backend` is a canonical name."""

    session: str
    # With what the config and the project file add.
    options: SpawnOptions
    # Without that. A repeat is recognised by these, so it survives an edit of either file.
    given: SpawnOptions

    def __post_init__(self) -> None:
        check_spawn(self.session, self.options)
        if self.given.resume and (self.given.dirty or self.given.start_from):
            raise USAGE(
                "--resume keeps the worker's worktree, so it takes neither --from nor --dirty",
                "Leave them out, or spawn a new worker.",
            )


class Authority:
    """Who is calling, and the proof that the PM's policy lets them give this order."""

    def __init__(self, order: Order) -> None:
        self._order = order
        self.chain = harness.pm_chain()
        self._rules = Rules(paths.config_dir(), "the PM")
        self._rules.check(self.chain, order.options.backend)
        if not (order.options.sandbox or order.options.resume):
            self._rules.check_sandbox(None)
        self._rules.require_remote_dispatch()
        self._rules.check_ttl(order.options.receipt_ttl_seconds or 0)

    def issue_receipt(self, node: str, node_max_ttl: int, clock_skew: float) -> bytes:
        """It is dated by the node's clock, which is the one that will judge it."""
        order = self._order
        usual = min(_RECEIPT_SECONDS, self._rules.max_ttl_seconds, node_max_ttl)
        now = round(time.time() + clock_skew)
        receipt = Receipt(
            schema=RECEIPT_SCHEMA,
            node=node,
            pm_harness=self.chain[0],
            pm_harness_chain=self.chain,
            worker_backend=order.options.backend,
            branch=order.options.branch,
            session=order.session,
            issued_at_epoch=now,
            expires_at_epoch=now + (order.options.receipt_ttl_seconds or usual),
            nonce=os.urandom(32).hex(),
        )
        return msgspec.json.encode(receipt)


def check_node(name: str, node: NodeEntry, backend: str) -> None:
    """Refuse a node that the PM's config does not offer for this backend."""
    if not node.enabled:
        raise NODE_DISABLED(
            f"{name} is not enabled in {paths.config_file()}",
            f"Run `orca-ctl provision -n {name}`, or: orca-ctl config set -n {name} enabled true"
            if name in config.nodes()
            else f"Add --provision to spawn, or run `orca-ctl provision -n {name}` first.",
        )
    allowed = node.allowed_backends
    if allowed and backend not in map(harness.canonical, allowed):
        widened = msgspec.json.encode([*allowed, backend]).decode()
        raise BACKEND_NOT_ALLOWED(
            f"{name} takes {', '.join(allowed)}, not {backend}",
            f"orca-ctl config set -n {name} allowed_backends '{widened}'",
        )
