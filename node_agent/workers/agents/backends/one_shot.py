"""A backend's program run once, as in `claude -p < FILE` or `codex exec - < FILE`."""

from collections.abc import Mapping

from msgspec.structs import replace

from node_agent.protocol.backends import BackendSpec
from node_agent.protocol.spawn_options import SpawnOptions
from node_agent.workers.agents.backends.base import Backend, Start
from node_agent.workers.agents.history.format import HistoryFormat
from node_agent.workers.agents.secrets import Provider

# Options of Codex's interface, which `codex exec` refuses.
_INTERACTIVE = ("--no-daemon", "--ask-for-approval")


def is_asked_for(backend: BackendSpec, given: list[str]) -> bool:
    """Whether these arguments make the program answer once and exit."""
    return not set(given).isdisjoint(backend.one_shot_arguments)


class OneShot(Backend):
    """It gets its keys, settings and sandbox as any worker of `backend` does, but no messages."""

    is_one_shot = True

    def __init__(self, backend: Backend) -> None:
        self._backend = backend
        spec = replace(backend.spec, task_from="files", input_by="paste", dialog=None, driver=None)
        super().__init__(spec)

    def check(self, spec: SpawnOptions, given: list[str], provider: Provider | None) -> None:
        # These are refused only because nobody could steer such a worker.
        others = [word for word in given if word not in (*self.spec.one_shot_arguments, "--bare")]
        self._backend.check(spec, others, provider)

    def history(self) -> HistoryFormat | None:
        return self._backend.history()

    def sandbox_copy(self, path: str, data: bytes, *, own_login: bool) -> bytes | None:
        return self._backend.sandbox_copy(path, data, own_login=own_login)

    def login_variables(self, env: Mapping[str, str]) -> list[str]:
        return self._backend.login_variables(env)

    def login_expiry(self, data: bytes) -> float | None:
        return self._backend.login_expiry(data)

    def arguments(self, start: Start) -> list[str]:
        if not self._backend.reports_activity:
            return self.model_arguments(start.plan.options)
        afresh = replace(start, plan=replace(start.plan, conversation=None))
        added = self._backend.arguments(afresh)
        return [word for word in added if not word.startswith(_INTERACTIVE)]
