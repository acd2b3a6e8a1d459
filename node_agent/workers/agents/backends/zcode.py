"""ZCode's command line, without hooks. Its own `--prompt` would run with no interface."""

from node_agent.protocol.agents import AgentSpec
from node_agent.protocol.errors import USAGE
from node_agent.workers.agents.backends.base import Backend
from node_agent.workers.agents.secrets import Provider


class ZCode(Backend):
    executable = "zcode-cli"

    def check(self, spec: AgentSpec, given: list[str], provider: Provider | None) -> None:
        if spec.model:
            raise USAGE("--model cannot be passed to zcode", "Choose it in ZCode's own settings.")


BACKEND = ZCode()
