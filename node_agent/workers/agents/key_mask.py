"""Hiding a worker's keys in its transcript and its diff, even after the keys have been deleted.

A worker's keys are kept only while it lives, but what it printed stays. So each key leaves a
fingerprint, by which it can be recognised and from which it cannot be read.
"""

import os
import re
from contextlib import suppress

from msgspec import Struct

from node_agent.jobs.registry import Job
from node_agent.protocol.errors import OrcaError
from node_agent.protocol.frames import NodeSettings
from node_agent.system.store import durable
from node_agent.workers.agents import secrets
from node_agent.workers.agents.plan import read_plan

_FILE = "key-fingerprints.json"
_DIGEST_BYTES = 5


class _Fingerprint(Struct, frozen=True):
    # These three spare us hashing at every position of a text.
    first_character: str
    length: int
    has_spaces: bool
    salt: str
    digest: str

    @classmethod
    def of(cls, key: str) -> "_Fingerprint":
        salt = os.urandom(8).hex()
        return cls(key[0], len(key), key.split() != [key], salt, _digest(salt, key))

    def key_in(self, text: str) -> str | None:
        """Return the key with this fingerprint, if the text holds it."""
        rest = r"[\s\S]" if self.has_spaces else r"\S"
        pattern = f"{re.escape(self.first_character)}(?={rest}{{{self.length - 1}}})"
        starts = (found.start() for found in re.finditer(pattern, text))
        candidates = (text[start : start + self.length] for start in starts)
        return next((key for key in candidates if _digest(self.salt, key) == self.digest), None)


class _Fingerprints(durable.Record):
    if_damaged = "Delete the file. Only the provider's present keys are then hidden."

    keys: list[_Fingerprint]


def store_fingerprints(job: Job, keys: list[str]) -> None:
    if keys:
        durable.write_json(job.path(_FILE), _Fingerprints([_Fingerprint.of(key) for key in keys]))


class KeyMask:
    def __init__(self, keys: list[str], fingerprints: list[_Fingerprint]) -> None:
        self._keys = keys
        self._fingerprints = fingerprints

    @classmethod
    def for_jobs(cls, jobs: list[Job], settings: NodeSettings) -> "KeyMask":
        keys, fingerprints = [], []
        for job in jobs:
            if (live := secrets.read(job)) and live.hidden:
                keys += live.hidden
            elif stored := job.read(_FILE, _Fingerprints):
                fingerprints += stored.keys
            else:
                keys += _provider_keys(job, settings)
        return cls(keys, fingerprints)

    def hide(self, text: str) -> str:
        found = filter(None, (fingerprint.key_in(text) for fingerprint in self._fingerprints))
        # Longest first, since one key may hold another.
        for key in sorted({*self._keys, *found}, key=len, reverse=True):
            text = text.replace(key, "[hidden]")
        return text


def _provider_keys(job: Job, settings: NodeSettings) -> list[str]:
    """Return the present keys of the job's provider. Release 0.1 left no fingerprints."""
    with suppress(OrcaError):
        if name := read_plan(job).options.api_provider:
            return secrets.keys_in(secrets.load_provider(name, settings).env)
    return []


def _digest(salt: str, text: str) -> str:
    import hashlib  # It loads OpenSSL, which a worker with no keys can do without.

    data = (salt + text).encode(errors="replace")
    return hashlib.blake2s(data, digest_size=_DIGEST_BYTES).hexdigest()
