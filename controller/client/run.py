"""Running a command on a node while the caller waits."""

from collections.abc import Callable, Sequence

from controller.client.base import Client
from node_agent.protocol.errors import REPLY_LOST, OrcaError
from node_agent.protocol.frames import Data, Event
from node_agent.protocol.run import Ran, Run, checked_command


class RunClient(Client):
    def run(
        self,
        command: str | Sequence[str],
        *,
        workdir: str = "~",
        timeout_seconds: float | None = None,
        max_output_chars: int = 100_000,
        on_output: Callable[[str, bytes], None] | None = None,
        in_session: str | None = None,
    ) -> Ran:
        """Run a command to its end. It dies with the connection, and is never retried.

        `on_output` is given "stdout" or "stderr" and the bytes as they come; without it, the reply
        has the head and tail of each. With `in_session`, it runs in that worker's worktree or that
        job's directory, with its `$ORCA_PORT`, and a relative `workdir` starts there.
        """

        def pass_on(frame: Data | Event) -> None:
            if on_output and isinstance(frame, Data):
                on_output(frame.stream, frame.data)

        request = Run(
            command=checked_command(command),
            workdir=workdir,
            timeout_seconds=timeout_seconds,
            max_output_chars=max_output_chars,
            stream=on_output is not None,
            in_session=in_session,
        )
        try:
            return self._call(request, pass_on)
        except OrcaError as error:
            if REPLY_LOST.matches(error):
                error.hint = "The node ends the command. See how far it got before you repeat it."
            raise
