"""What the supervisor is handed for a worker."""

from typing import Protocol


class Watcher(Protocol):
    def invocation(self, login_env: dict[str, str], /) -> tuple[list[str], dict[str, str]]:
        """Return the argv and environment to start.

        `login_env` is a login's, after `shell_init`.
        """

    def hidden(self) -> list[bytes]:
        """Return the API keys in that environment, which must be masked in the log."""

    def tick(self) -> None:
        """Check on the worker. Called about once a second, in a thread of the supervisor."""
