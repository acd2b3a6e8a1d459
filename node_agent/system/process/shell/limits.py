"""What a process inherits from its shell besides variables: umask, niceness and `ulimit`s."""

import os
import resource
from contextlib import suppress

from msgspec import Struct


class Limits(Struct, frozen=True):
    """What is None, or is not in `resources`, is left as it is."""

    umask: int | None = None
    niceness: int | None = None
    resources: dict[str, list[int]] = {}

    def apply(self) -> None:
        """Set them for this process, as far as it may. Meant for `preexec_fn`."""
        if self.umask is not None:
            os.umask(self.umask)
        if self.niceness is not None:
            with suppress(OSError):
                os.setpriority(os.PRIO_PROCESS, 0, self.niceness)
        for name, (soft, hard) in self.resources.items():
            number = getattr(resource, name)
            ceiling = resource.getrlimit(number)[1]
            with suppress(ValueError, OSError):
                resource.setrlimit(number, (_at_most(soft, ceiling), _at_most(hard, ceiling)))

    def needs_only_umask(self) -> bool:
        """Return whether this process is like that already, but for its umask.

        A child then needs no `preexec_fn`, which makes `subprocess` copy the whole process.
        """
        return not self.resources and self.niceness in (None, os.nice(0))

    def changed_from(self, other: "Limits") -> "Limits":
        return Limits(
            None if self.umask == other.umask else self.umask,
            None if self.niceness == other.niceness else self.niceness,
            {n: pair for n, pair in self.resources.items() if pair != other.resources.get(n)},
        )

    def updated_with(self, changes: "Limits") -> "Limits":
        return Limits(
            self.umask if changes.umask is None else changes.umask,
            self.niceness if changes.niceness is None else changes.niceness,
            self.resources | changes.resources,
        )


def _at_most(limit: int, ceiling: int) -> int:
    # On Linux, "unlimited" is -1.
    return min(limit, ceiling, key=lambda value: (value == resource.RLIM_INFINITY, value))
