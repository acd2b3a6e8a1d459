"""CodeBuddy Code, without hooks."""

from node_agent.workers.agents.backends.base import Backend, Start, model_option


class CodeBuddy(Backend):
    executable = "codebuddy"
    task_from = "argument"

    def arguments(self, start: Start) -> list[str]:
        return [*model_option(start.plan.spec), "--", start.pointer]


BACKEND = CodeBuddy()
