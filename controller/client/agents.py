"""Talking to a worker's agent."""

import shlex
from collections.abc import Sequence

from controller import config
from controller.client.base import Client
from controller.state.operation_ids import Topic, operation_id
from node_agent.protocol.agents import Attach, Send, Sent, check_message
from node_agent.protocol.answers import Answer, Answered
from node_agent.protocol.config import Thresholds


class AgentClient(Client):
    def send(self, session: str, text: str, *, confirm_seconds: float = 15) -> Sent:
        """Give a live worker `text` as its next message, and wait for it to confirm that.

        A worker that had reported `done` takes its slot again, and that report no longer counts.
        Nothing is typed into a dialog. After REPLY_LOST, call again: the text is not typed twice.
        """
        return self._send(session, text, [], confirm_seconds)

    def send_keys(self, session: str, keys: Sequence[str]) -> Sent:
        """Answer a dialog by pressing `keys`: characters, or names such as Enter, Down and C-c.

        The reply's `question` is the one that was open, and `answered` says whether it has closed.
        """
        return self._send(session, "", [keys] if isinstance(keys, str) else list(keys), 0)

    def answer(
        self, session: str, answer: str | int, *, question_id: str | None = None
    ) -> Answered:
        """Answer a worker's open question with "yes", "no", a choice's number or your own words.

        With `question_id`, from its status, any other question is refused. After REPLY_LOST, call
        again: the answer is not given twice.
        """
        text = str(answer)
        check_message(text, [])
        command = ("answer", session, text, question_id)
        with operation_id(self.name, command, self._once_shown, Topic("answer", session)) as chosen:
            return self._call(
                Answer(
                    session=session,
                    operation_id=chosen,
                    answer=text,
                    question_id=question_id,
                    limits=self._limits(),
                    max_workers=self._entry.max_workers,
                )
            )

    def attach_command(self, session: str) -> list[str]:
        """Return the argv that attaches a terminal on this machine to the job's terminal."""
        argv = self._call(Attach(session)).argv
        endpoint = config.endpoint(self.name, self._entry)
        return endpoint.ssh_argv(["-t", "-x"], shlex.join(argv)) if endpoint.alias else argv

    def _limits(self) -> Thresholds:
        return Thresholds(*(getattr(self._entry, key) for key in Thresholds.__struct_fields__))

    def _send(self, session: str, text: str, keys: list[str], confirm_seconds: float) -> Sent:
        check_message(text, keys)
        command = ("send", session, text, keys)
        with operation_id(self.name, command, self._once_shown, Topic("send", session)) as chosen:
            return self._call(
                Send(
                    session=session,
                    operation_id=chosen,
                    text=text,
                    keys=keys,
                    confirm_seconds=confirm_seconds,
                    limits=self._limits(),
                    max_workers=self._entry.max_workers,
                )
            )
