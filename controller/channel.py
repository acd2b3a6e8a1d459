"""A started process with its link, and what its failure says about the node."""

from controller.transport import Endpoint, Process
from node_agent.protocol.errors import TOOL_MISSING, UNREACHABLE, OrcaError
from node_agent.protocol.link import GarbledError, Link, LinkError

_LOGIN_SECONDS = 10

# What ssh says, and what to do about it.
_REMEDIES = {
    "IDENTIFICATION HAS CHANGED": "Ask the machine's owner why its host key changed.",
    "Host key verification failed": "Run `ssh {alias}` once, and check the fingerprint.",
    "keyboard-interactive": "Add your key with `ssh-copy-id {alias}`. If it wants a second factor, "
    "log in through a ControlMaster of your own and set REMOTE_FLEET_SSH_PERSIST=off.",
    "Permission denied": "Add your key with `ssh-copy-id {alias}`, or unlock it with `ssh-add`.",
    "Could not resolve": "Check the name, or give {alias} a Host entry in ~/.ssh/config.",
    "Connection refused": "Check that sshd runs there, and the port in ~/.ssh/config.",
}
_ANY_REMEDY = "Check the network and the machine with `ssh {alias} true`, then try again."


class Channel:
    def __init__(self, endpoint: Endpoint, argv: list[str], started: Process | None = None) -> None:
        self.endpoint = endpoint
        try:
            self.process = started or Process(argv)
        except FileNotFoundError as error:
            raise TOOL_MISSING(f"{argv[0]} is not installed here", "Install OpenSSH.") from error
        self.link = Link(self.process.read_fd, self.process.write_fd)

    def await_first_word(self, marker: bytes) -> None:
        self.link.skip_to(marker, self.endpoint.timeout + _LOGIN_SECONDS)

    def was_refused_by_the_node(self) -> bool:
        """After a LinkError: whether we got through, and the command there exited by itself."""
        code = self.process.exit_code(1)
        return code is not None and 0 <= code < 128

    def was_throttled(self) -> bool:
        """sshd drops new connections at random while more than ten are shaking hands."""
        said = self.process.complaint()
        return "kex_exchange_identification" in said or "MaxStartups" in said

    def reason(self, error: LinkError) -> str:
        if isinstance(error, GarbledError):
            return str(error)
        if self.process.exit_code(0.2) is None:
            self._retire_master()
            return str(error)
        return " ".join(self.process.complaint().splitlines()[-3:]) or str(error)

    def unreachable(self, error: LinkError) -> OrcaError:
        reason = self.reason(error)
        said = self.process.complaint()
        remedy = next((fix for sign, fix in _REMEDIES.items() if sign in said), _ANY_REMEDY)
        if self.endpoint.alias is None:
            remedy = "Try again."
        return UNREACHABLE(
            f"{self.endpoint.name}: {reason}", remedy.format(alias=self.endpoint.alias)
        )

    def close(self) -> None:
        self.link.close()
        self.process.release()

    def _retire_master(self) -> None:
        """Keep later commands off a shared connection that has gone silent. Its sessions stay."""
        if any(word.startswith("ControlPath=") for word in self.process.argv):
            request = Channel(self.endpoint, self.endpoint.ssh_argv(["-O", "stop"]))
            request.process.exit_code(1)
            request.close()
