"""The digest by which both ends recognise a repeated request, in this release and the next.

A repeat may cross an upgrade, so adding a field with a default must not change the digest.
"""

from typing import TYPE_CHECKING

from msgspec import Raw, Struct, msgpack, structs

from node_agent.protocol import digests
from node_agent.protocol.options import chosen

if TYPE_CHECKING:
    from node_agent.protocol.spawn_options import SpawnOptions

# Release 0.1 hashed these fields even at their defaults, in this order. Never add to them.
_ALWAYS_HASHED = {
    "jobs.launch": (
        "operation_id", "session", "command", "workdir", "log_path", "append_log", "gpus", "tty",
        "env", "watch_seconds",
    ),
    "patch.patch": (
        "workdir", "patch", "expected_sha256", "dry_run", "strict", "patch_id", "known_sha256",
        "settling",
    ),
}  # fmt: skip
# Release 0.1 hashed these options of a spawn, where set, in this order. Never add to them.
_SPAWN_OPTIONS_OF_0_1 = (
    "backend", "command", "api_provider", "model", "runtime_profile", "trust_worktree",
    "verify_cmds", "pr", "remote_env", "resume",
)  # fmt: skip


def digest(value: object) -> str:
    """Return the SHA-256 of a request, or of a tuple of requests and plain values."""
    return digests.sha256(_encode(value))


def spawn_id(repo_key: str, session: str, options: "SpawnOptions") -> str:
    """Return an id that is equal for two spawns that ask for the same worker, whoever sent them."""
    return digest((repo_key, session, *spawn_choices(options)))[:32]


def spawn_choices(options: "SpawnOptions") -> tuple[object, ...]:
    """Return, for `digest`, the options that make one worker differ from another."""
    rest = chosen(options.for_node())
    for name in ("branch", "prompt", "require_verification"):
        rest.pop(name, None)
    ordered = {name: rest.pop(name) for name in _SPAWN_OPTIONS_OF_0_1 if name in rest}
    ordered |= sorted(rest.items())
    return options.branch, Raw(_encode_in_order(ordered)), options.prompt


def _encode_in_order(fields: dict[str, object]) -> bytes:
    return msgpack.encode({name: Raw(_encode(item)) for name, item in fields.items()})


def _encode(value: object) -> bytes:
    if isinstance(value, Struct):
        return _encode_in_order(_hashed_fields(value))
    if isinstance(value, tuple):
        return msgpack.encode([Raw(_encode(item)) for item in value])
    return msgpack.encode(value, order="deterministic")


def _hashed_fields(struct: Struct) -> dict[str, object]:
    tag = struct.__struct_config__.tag
    hashed: dict[str, object] = {} if tag is None else {"op": tag}
    values = structs.asdict(struct)
    changed = {}
    for field in structs.fields(struct):
        default = field.default_factory() if callable(field.default_factory) else field.default
        if values[field.name] != default:
            changed[field.name] = values[field.name]
    if embedded := changed.pop("options", None):
        # Options count as fields of the request, in an order that `--help` has no say in.
        values |= structs.asdict(embedded)
        changed |= sorted(chosen(embedded).items())
    hashed |= {name: values[name] for name in _ALWAYS_HASHED.get(str(tag), ())} | changed
    if tag == "jobs.launch":
        hashed["gpus"] = hashed["gpus"] or 0  # Release 0.1 had 0 where we have None.
    return hashed
