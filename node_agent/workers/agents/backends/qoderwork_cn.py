"""The command line of QoderWork CN, without hooks."""

from node_agent.workers.agents.backends.base import Backend, Start, model_option


class QoderWork(Backend):
    executable = "qoderclicn"
    task_from = "argument"

    def arguments(self, start: Start) -> list[str]:
        return [*model_option(start.plan.spec), "--prompt-interactive", start.pointer]


BACKEND = QoderWork()
