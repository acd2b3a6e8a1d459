"""The names that this host was provisioned under, against which a receipt's `node` is checked."""

from node_agent.system.store import durable, host, locks


class _Names(durable.Record):
    names: list[str] = []


def known() -> list[str]:
    return (durable.read_record(_path(), _Names) or _Names()).names


def remember(name: str, *, only_if_first: bool = False) -> bool:
    """Store `name` as one of this host's node names. Return False if nothing changed."""
    with locks.locked(f"{_path()}.lock", 10):
        names = known()
        if name in names or (only_if_first and names):
            return False
        durable.write_json(_path(), _Names(names=[*names, name]))
    return True


def known_or_adopt(name: str) -> list[str]:
    """Return this host's node names. If it was never provisioned, it first adopts `name`."""
    if not known():
        remember(name, only_if_first=True)
    return known()


def _path() -> str:
    return f"{host.state_dir()}/names.json"
