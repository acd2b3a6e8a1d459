"""What the supervisor is handed for a worker."""

from typing import Protocol


class Watcher(Protocol):
    def invocation(self, login_env: dict[str, str], /) -> tuple[list[str], dict[str, str]]:
        """The argv and the environment to start, given a fresh login's after `shell_init`."""

    def hidden(self) -> list[bytes]:
        """The keys in that environment, which the log must not hold."""

    def tick(self) -> None:
        """Called about once a second, in a thread that ends with the supervisor."""
