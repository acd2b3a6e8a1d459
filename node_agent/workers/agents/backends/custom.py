"""Any command. It finds its task through its environment, and nothing is typed into it."""

from node_agent.protocol.agents import AgentSpec
from node_agent.protocol.errors import USAGE
from node_agent.workers.agents.backends.base import Backend
from node_agent.workers.agents.secrets import Provider


class Custom(Backend):
    task_from = "files"

    def check(self, spec: AgentSpec, given: list[str], provider: Provider | None) -> None:
        if not (spec.command or "").strip():
            raise USAGE("the custom backend runs a command, and none was given", "Add --command.")

    def shows_dialog(self, screen: str) -> bool:
        """What a command prints may look like anything, and a line may be the answer it wants."""
        return False


BACKEND = Custom()
