"""The digest by which both ends recognise a repeated request, in this release and the next.

A repeat may cross an upgrade, so adding a field with a default must not change the digest.
"""

import hashlib

from msgspec import Raw, Struct, msgpack, structs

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


def digest(value: object) -> str:
    """Return the SHA-256 of a request, or of a tuple of requests and plain values."""
    return hashlib.sha256(_encode(value)).hexdigest()


def _encode(value: object) -> bytes:
    if isinstance(value, Struct):
        fields = _hashed_fields(value)
        return msgpack.encode({name: Raw(_encode(item)) for name, item in fields.items()})
    if isinstance(value, tuple):
        return msgpack.encode([Raw(_encode(item)) for item in value])
    return msgpack.encode(value, order="deterministic")


def _hashed_fields(struct: Struct) -> dict[str, object]:
    tag = struct.__struct_config__.tag
    hashed: dict[str, object] = {} if tag is None else {"op": tag}
    hashed |= {name: getattr(struct, name) for name in _ALWAYS_HASHED.get(str(tag), ())}
    for field in structs.fields(struct):
        default = field.default_factory() if callable(field.default_factory) else field.default
        if getattr(struct, field.name) != default:
            hashed[field.name] = getattr(struct, field.name)
    if tag == "jobs.launch":
        hashed["gpus"] = hashed["gpus"] or 0  # Release 0.1 had 0 where we have None.
    return hashed
