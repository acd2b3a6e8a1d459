"""harness-backend-policy.json: who may dispatch what. The PM and the node each apply their own."""

import json
import os
import re
from collections.abc import Sequence

from node_agent.protocol.backends import NAME, SPECS, BackendSpec
from node_agent.protocol.config import POLICY_SCHEMA, Policy, RemoteDispatch
from node_agent.protocol.dispatch import POLICY_DENIED
from node_agent.protocol.errors import BAD_CONFIG, USAGE
from node_agent.protocol.receipts import RECEIPTS_DISABLED, TTL_EXCEEDS_POLICY
from node_agent.protocol.sandbox import SANDBOX_REQUIRED, SandboxLevel
from node_agent.system.config import user_json
from node_agent.system.process import harness
from node_agent.system.store import paths

FILE = "harness-backend-policy.json"


def built_in() -> Policy:
    hosts = {name: _spawnable_by(spec) for name, spec in SPECS.items() if spec.programs}
    hosts |= {"hermes": list(SPECS), harness.TERMINAL: list(SPECS)}
    return Policy(POLICY_SCHEMA, hosts, remote_dispatch=RemoteDispatch(enabled=True))


def _spawnable_by(spec: BackendSpec) -> list[str]:
    if spec.may_spawn == "itself":
        return [spec.name]
    return list(SPECS if spec.may_spawn == "any" else spec.may_spawn)


def backend_named(name: str) -> str:
    """Return the usual spelling of a backend's name, on the PM.

    A node's config may add any name, so one passes unless the PM's policy rules it out.
    """
    backend = harness.canonical(name)
    if backend in SPECS:
        return backend
    hint = f"Use one of {', '.join(SPECS)}."
    if re.fullmatch(NAME, backend):
        rules = Rules(paths.config_dir(), "the PM")
        if any(rules.allows(host, backend) for host in harness.HOSTS):
            return backend
        hint += f' If a node\'s config adds it, list it under "hosts" in {rules.path}.'
    raise USAGE(f"there is no backend {name!r}", hint)


class Rules:
    """The policy of one machine, which `owner` names in refusals."""

    def __init__(self, config_dir: str, owner: str) -> None:
        self.path = f"{config_dir}/{FILE}"
        self.owner = owner
        written = user_json.read(self.path, Policy)
        self._is_built_in, self._policy = written is None, written or built_in()
        if self._policy.schema != POLICY_SCHEMA:
            raise BAD_CONFIG(
                f"{self.path}: schema: {self._policy.schema!r} is not known",
                f"It must be {POLICY_SCHEMA!r}.",
            )
        self.max_ttl_seconds = self._policy.remote_dispatch.max_ttl_seconds

    @property
    def requires_sandbox(self) -> bool:
        return bool(self._policy.require_sandbox)

    def require_remote_dispatch(self) -> None:
        if not self._policy.remote_dispatch.enabled:
            raise RECEIPTS_DISABLED(
                f"the policy of {self.owner} does not enable remote dispatch",
                f'Put "remote_dispatch": {{"enabled": true}} in {self.path}.',
            )

    def check_ttl(self, seconds: int) -> None:
        if seconds > self.max_ttl_seconds:
            raise TTL_EXCEEDS_POLICY(
                f"the receipt lasts {seconds} s; {self.owner} allows {self.max_ttl_seconds} s",
                f"Lower --receipt-ttl-seconds, or raise max_ttl_seconds in {self.path}.",
            )

    def check_sandbox(self, level: SandboxLevel | None) -> None:
        """Refuse a worker that would be confined less than the policy requires."""
        required = self._policy.require_sandbox
        if required and level is None:
            raise SANDBOX_REQUIRED(
                f"the policy of {self.owner} requires a sandbox ({self.path})",
                "Spawn a new worker with --sandbox.",
            )
        if required == "bubblewrap" and level != required:
            raise SANDBOX_REQUIRED(
                f"the policy of {self.owner} requires bubblewrap ({self.path}), not {level}",
                "`orca-ctl doctor` says how to make bubblewrap work there.",
            )

    def allowed_by(self, host: str) -> list[str]:
        return [
            harness.canonical(backend)
            for listed, backends in self._policy.hosts.items()
            if harness.canonical(listed) == host
            for backend in backends
        ]

    def allows(self, host: str, backend: str) -> bool:
        allowed = self.allowed_by(host)
        # The built-in policy cannot name what a node's config adds, so "everything" includes it.
        return backend in allowed or (self._is_built_in and set(SPECS) <= set(allowed))

    def counted(self, chain: Sequence[str]) -> list[str]:
        """Return the part of a chain that this policy judges.

        A newer harness counts only if the policy names it, and then in place of the `terminal` or
        `script` that follows it.
        """
        unnamed = harness.NEWER.difference(map(harness.canonical, self._policy.hosts))
        hosts = [host for host in chain if host not in unnamed]
        if harness.NEWER.isdisjoint(hosts):
            return hosts
        return [host for host in hosts if host not in (harness.TERMINAL, harness.SCRIPT)]

    def check(self, chain: Sequence[str], backend: str) -> None:
        """Refuse unless every harness of the chain may dispatch `backend`."""
        for host in self.counted(chain) or chain:
            if not self.allows(host, backend):
                allowed = self.allowed_by(host)
                raise POLICY_DENIED(
                    f"the policy of {self.owner} lets {host} dispatch "
                    f"{', '.join(allowed) or 'nothing'}, not {backend} "
                    f"(the caller's chain: {' < '.join(chain)})",
                    self._how_to_allow(host, [*allowed, backend]),
                )

    def _how_to_allow(self, host: str, backends: list[str]) -> str:
        line = f"{json.dumps(host)}: {json.dumps(backends)}"
        if os.path.exists(self.path):
            return f'To allow it, put this line under "hosts" in {self.path}: {line}'
        policy = built_in()
        whole = {
            "schema": policy.schema,
            "remote_dispatch": {"enabled": True},
            "hosts": {**policy.hosts, host: backends},
        }
        return (
            f'To allow it, "hosts" needs the line {line}. Save this as {self.path}, '
            f"which is the built-in policy with that line:\n{json.dumps(whole)}"
        )
