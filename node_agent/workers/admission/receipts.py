"""One-time receipts, which guard against a stale, replayed or misdirected dispatch."""

import os
import re
import time
from contextlib import suppress

import msgspec

from node_agent.protocol import dispatch
from node_agent.protocol.receipts import (
    ALREADY_CONSUMED,
    BACKEND_MISMATCH,
    BRANCH_MISMATCH,
    CHAIN_INVALID,
    EXPIRED,
    INVALID_WINDOW,
    NODE_MISMATCH,
    NONCE_INVALID,
    RECEIPT_SCHEMA,
    SCHEMA_MISMATCH,
    SESSION_MISMATCH,
    Receipt,
    ReceiptList,
)
from node_agent.protocol.repos import remote_branch
from node_agent.system.config.policy import Rules
from node_agent.system.process import harness
from node_agent.system.store import durable, host
from node_agent.workers.admission import names

# Long after a receipt has expired, so that setting the clock back revives none.
_KEEP_SECONDS = 7 * 86400
_AGAIN = "Run the spawn again, which issues a new receipt."


def inbox() -> str:
    return f"{host.state_dir()}/receipts"


def consume(presented: bytes, rules: Rules, *, backend: str, branch: str, session: str) -> Receipt:
    """Check a receipt against the spawn that it came with, and use it up."""
    rules.require_remote_dispatch()
    receipt = parse(presented)
    if receipt.consumed_at_epoch is not None:
        raise _consumed()
    _check_window(receipt, rules)
    _check_node(receipt)
    if receipt.branch == remote_branch(receipt.node, branch):  # As the older scripts write it.
        branch = receipt.branch
    for code, what, named, asked in (
        (BACKEND_MISMATCH, "backend", harness.canonical(receipt.worker_backend), backend),
        (BRANCH_MISMATCH, "branch", receipt.branch, branch),
        (SESSION_MISMATCH, "session", receipt.session, session),
    ):
        if named != asked:
            raise code(f"the receipt is for the {what} {named!r}, not {asked!r}", _AGAIN)
    chain = chain_of(receipt)
    if chain[:1] != [harness.canonical(receipt.pm_harness)] or set(chain) - set(harness.HOSTS):
        raise CHAIN_INVALID(
            f"the chain {chain} must start with {receipt.pm_harness!r} and name known harnesses",
            _AGAIN,
        )
    if not re.fullmatch(r"[0-9a-f]{64}", receipt.nonce):
        raise NONCE_INVALID("the receipt's nonce is not 64 lower-case hex digits", _AGAIN)
    receipt.consumed_at_epoch = int(time.time())
    try:
        # Of any number who present it at once, the file system lets one make this name.
        durable.write_json(f"{inbox()}/{receipt.nonce}.json", receipt, mode=0o400, exclusive=True)
    except FileExistsError:
        raise _consumed() from None
    return receipt


def chain_of(receipt: Receipt) -> list[str]:
    written = receipt.pm_harness_chain
    listed = written.replace(",", " ").split() if isinstance(written, str) else written
    return [harness.canonical(name) for name in listed]


def consumed_at(receipt: Receipt) -> int | None:
    """Return when this node used the receipt up, or None if it has not."""
    stored = _read(f"{inbox()}/{receipt.nonce}.json") if receipt.nonce.isalnum() else None
    return stored.consumed_at_epoch if stored else None


def consumed(limit: int) -> ReceiptList:
    paths = [path for _, path in sorted(_stored(), reverse=True)]
    shown = paths[: max(limit, 0)]
    return ReceiptList(list(filter(None, map(_read, shown))), len(paths) - len(shown))


def prune(*, dry_run: bool = False) -> list[str]:
    """Forget the nonces of receipts that expired long ago, and return their paths."""
    horizon = time.time() - _KEEP_SECONDS
    old = [path for modified, path in _stored() if modified < horizon]
    expired = [path for path in old if not (kept := _read(path)) or kept.expires_at_epoch < horizon]
    if not dry_run:
        for path in expired:
            durable.remove_file(path)
    return expired


def parse(presented: bytes) -> Receipt:
    try:
        receipt = msgspec.json.decode(presented, type=Receipt)
    except (ValueError, RecursionError) as error:
        raise SCHEMA_MISMATCH(f"the receipt is not valid: {error}", _AGAIN) from error
    if receipt.schema != RECEIPT_SCHEMA:
        raise SCHEMA_MISMATCH(
            f"the receipt's schema is {receipt.schema!r}, not {RECEIPT_SCHEMA!r}", _AGAIN
        )
    return receipt


def _check_window(receipt: Receipt, rules: Rules) -> None:
    now = int(time.time())
    issued, expires = receipt.issued_at_epoch, receipt.expires_at_epoch
    if not 0 < issued < expires < 1 << 53 or issued > now + dispatch.MAX_CLOCK_SKEW_SECONDS:
        raise INVALID_WINDOW(
            f"the receipt runs from {issued} to {expires}, and it is {now} here",
            f"Check both clocks. {_AGAIN}",
        )
    if now > expires:
        raise EXPIRED(
            f"the receipt expired {now - expires} s ago, after {expires - issued} s",
            f"{_AGAIN} On a slow link, raise --receipt-ttl-seconds.",
        )
    rules.check_ttl(expires - issued)


def _check_node(receipt: Receipt) -> None:
    ours = names.known_or_adopt(receipt.node)
    if receipt.node not in ours:
        raise NODE_MISMATCH(
            f"the receipt is for {receipt.node}, but this node is {' and '.join(ours)}",
            f"Check where that ssh alias leads. If this is the machine that you mean, run: "
            f"orca-ctl provision -n {receipt.node}",
        )


def _consumed() -> Exception:
    return ALREADY_CONSUMED("the receipt has been used before", _AGAIN)


def _stored() -> list[tuple[float, str]]:
    found = []
    for name in durable.list_directory(inbox()):
        if name.endswith(".json"):
            with suppress(FileNotFoundError):
                found.append((os.stat(f"{inbox()}/{name}").st_mtime, f"{inbox()}/{name}"))
    return found


def _read(path: str) -> Receipt | None:
    try:
        with open(path, "rb") as file:
            return msgspec.json.decode(file.read(), type=Receipt)
    except (OSError, ValueError):
        return None  # Its name alone keeps the nonce from being used again.
