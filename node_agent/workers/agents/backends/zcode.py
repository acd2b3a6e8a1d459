"""ZCode's command line, without hooks."""

from node_agent.workers.agents.backends.base import Backend, Start, model_option


class ZCode(Backend):
    executable = "zcode-cli"

    def arguments(self, start: Start) -> list[str]:
        return [*model_option(start.plan.spec), start.pointer]


BACKEND = ZCode()
