"""Receipts, which authorise one spawn each, and the reasons for refusing one."""

from msgspec import Struct

from node_agent.protocol.errors import Code, Exit
from node_agent.protocol.frames import Request

RECEIPT_SCHEMA = "multi-agent-orchestration.remote-dispatch-receipt.v1"


def _receipt(name: str, meaning: str) -> Code:
    return Code(f"REMOTE_RECEIPT_{name}", Exit.USAGE, meaning)


RECEIPTS_DISABLED = _receipt(
    "POLICY_DISABLED", "The PM's or the node's policy has `remote_dispatch` turned off."
)
SCHEMA_MISMATCH = _receipt(
    "SCHEMA_MISMATCH", "What was given as the PM's permission is not a receipt."
)
ALREADY_CONSUMED = _receipt("ALREADY_CONSUMED", "The receipt has been used.")
EXPIRED = _receipt("EXPIRED", "The receipt expired before the node got it.")
INVALID_WINDOW = _receipt(
    "INVALID_WINDOW", "The receipt is dated in the future, or expires before it was issued."
)
TTL_EXCEEDS_POLICY = _receipt(
    "TTL_EXCEEDS_POLICY", "The receipt is valid for longer than the policy's `max_ttl_seconds`."
)
NODE_MISMATCH = _receipt("NODE_MISMATCH", "The receipt is for another node.")
BACKEND_MISMATCH = _receipt("WORKER_BACKEND_MISMATCH", "The receipt is for another backend.")
BRANCH_MISMATCH = _receipt("BRANCH_MISMATCH", "The receipt is for another branch.")
SESSION_MISMATCH = _receipt("SESSION_MISMATCH", "The receipt is for another session.")
CHAIN_INVALID = _receipt("CHAIN_INVALID", "The receipt's list of calling agents is not valid.")
NONCE_INVALID = _receipt("NONCE_INVALID", "The receipt's nonce is not 64 hex digits.")


class Receipt(Struct, kw_only=True):
    """The PM's permission for one spawn. It expires soon, and the node accepts it once."""

    schema: str
    node: str
    pm_harness: str
    # The dispatch scripts write it as one string, joined with commas.
    pm_harness_chain: list[str] | str
    worker_backend: str
    branch: str
    session: str
    issued_at_epoch: int
    expires_at_epoch: int
    nonce: str
    consumed_at_epoch: int | None = None


class ReceiptList(Struct):
    receipts: list[Receipt]
    # How many older ones `limit` left out.
    omitted: int


class Receipts(Request[ReceiptList], tag="workers.receipts"):
    """The receipts that this node has consumed, newest first."""

    read_only = True

    limit: int = 50
