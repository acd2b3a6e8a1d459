"""A started process with its link, and what its failure says about the node."""

import os
import weakref

from controller.ssh import Endpoint, PipedProcess
from node_agent.protocol.errors import TOOL_MISSING, UNREACHABLE, OrcaError
from node_agent.protocol.link import GarbledError, Link, LinkError

_LOGIN_SECONDS = 10

_LOG_IN_FIRST = (
    "give {host} `ControlMaster auto`, `ControlPath ~/.ssh/%C` and `ControlPersist 8h` in "
    "~/.ssh/config, and log in once with ssh: orca-ctl uses that connection."
)
_JUMP_REMEDY = (
    "Run `ssh {alias} true` to see what the jump host wants. If it is a password or a code, "
    + _LOG_IN_FIRST.format(host="the jump host")
)

# What ssh says, and what to do about it.
_REMEDIES = {
    "IDENTIFICATION HAS CHANGED": "Ask the machine's owner why its host key changed.",
    "Host key verification failed": "Run `ssh {alias}` once, and check the fingerprint.",
    "keyboard-interactive": "Add your key with `ssh-copy-id {alias}`. If it wants a second factor, "
    + _LOG_IN_FIRST.format(host="it"),
    "password": "Add your key with `ssh-copy-id {alias}`, or " + _LOG_IN_FIRST.format(host="it"),
    "Permission denied": "Add your key with `ssh-copy-id {alias}`, or unlock it with `ssh-add`.",
    "Could not resolve": "Check the name, or give {alias} a Host entry in ~/.ssh/config.",
    "Connection refused": "Check that sshd runs there, and the port in ~/.ssh/config.",
    # ssh's name for the far end of a ProxyJump or a ProxyCommand.
    "UNKNOWN port 65535": _JUMP_REMEDY,
}
# The shell reads these even for `ssh HOST COMMAND`, before anything of ours runs.
RC_FILES = "~/.bashrc, ~/.zshenv, ~/.tcshrc or config.fish"
_ANY_REMEDY = (
    "Check the network and the machine with `ssh {alias} true`, then try again. If that logs in "
    f"and waits, {RC_FILES} there reads input or execs a shell: keep that for interactive shells."
)


class Channel:
    """One process that serves calls on a node, and the framed link to it.

    One thread at a time may use it. It is closed when the last reference to it goes.
    """

    def __init__(
        self, endpoint: Endpoint, argv: list[str], started: PipedProcess | None = None
    ) -> None:
        self.endpoint = endpoint
        try:
            self.process = started or PipedProcess(argv)
        except FileNotFoundError as error:
            raise TOOL_MISSING(f"{argv[0]} is not installed here", "Install OpenSSH.") from error
        self.link = Link(self.process.read_fd, self.process.write_fd)
        self.used_at = 0.0
        self.is_aborted = False
        self._finalizer = weakref.finalize(self, _close, self.link, self.process)
        self._finalizer.atexit = False  # Exiting closes the pipes anyway.
        _channels.add(self)

    @property
    def is_closed(self) -> bool:
        return not self._finalizer.alive

    def await_marker(self, marker: bytes) -> None:
        self.link.skip_to(marker, self.endpoint.timeout + _LOGIN_SECONDS)

    def was_refused_by_the_node(self) -> bool:
        """After a LinkError, return whether ssh got through and the command there exited."""
        code = self.process.exit_code(1)
        return code is not None and 0 <= code < 128

    def was_throttled(self) -> bool:
        """Return whether sshd dropped us, as it does at random beyond ten handshakes at once."""
        if self.process.refused_prompt():
            return False
        said = self.process.stderr_text()
        return "kex_exchange_identification" in said or "MaxStartups" in said

    def reason(self, error: LinkError) -> str:
        """Return the best explanation of a failed link, for a message."""
        if self.is_aborted:
            return "the client was closed during the call"
        if isinstance(error, GarbledError):
            return str(error)
        if prompt := self.process.refused_prompt():
            return f"a jump host asked for input, which orca-ctl cannot give: {prompt}"
        if self.process.exit_code(0.2) is None:
            self._retire_master()
            return str(error)
        return " ".join(self.process.stderr_text().splitlines()[-3:]) or str(error)

    def unreachable(self, error: LinkError) -> OrcaError:
        reason = self.reason(error)
        said = self.process.stderr_text()
        remedy = next((fix for sign, fix in _REMEDIES.items() if sign in said), _ANY_REMEDY)
        if self.process.refused_prompt():
            remedy = _JUMP_REMEDY
        if self.endpoint.alias is None:
            remedy = "Try again."
        return UNREACHABLE(
            f"{self.endpoint.name}: {reason}", remedy.format(alias=self.endpoint.alias)
        )

    def close(self) -> None:
        self._finalizer()

    def abort(self) -> None:
        """End another thread's call. That thread closes the pipes, which it may be reading now."""
        self.is_aborted = True
        self.process.hang_up()

    def close_inherited(self) -> None:
        if self._finalizer.detach():
            self.process.close_inherited()

    def _retire_master(self) -> None:
        """Keep later commands off a shared connection that has gone silent. Its sessions stay."""
        if any(word.startswith("ControlPath=") for word in self.process.argv):
            request = Channel(self.endpoint, self.endpoint.stop_master_argv())
            request.process.exit_code(1)
            request.close()


def _close(link: Link, process: PipedProcess) -> None:
    link.close()
    process.release()


def _close_inherited_channels() -> None:
    """Close all channels in a forked child, so it neither reads replies nor holds them open."""
    for channel in _channels:
        channel.close_inherited()


_channels: weakref.WeakSet[Channel] = weakref.WeakSet()
os.register_at_fork(after_in_child=_close_inherited_channels)
