"""Scratch files, sockets and a process for a worker to try. The test makes every one of them."""

import json
import os
import socket
from pathlib import Path

from tests.support.machines import NOBODY
from tests.support.waiting import wait_until

COMMAND = "python3 ~/attempts.py ~/attempts.json"
# What it says on a stock Ubuntu 24.04.
BROKEN_BUBBLEWRAP = "echo 'bwrap: setting up uid map: Permission denied' >&2; exit 1"


def reachable(level, landlock_abi):
    """The attempts that work at this level, as the table in docs/security.md has them."""
    found = {"its tree", "its temp directory", "the package cache", "a tool", "the network"}
    if landlock_abi < 6:
        found.add("abstract socket")
    if level == "landlock":
        found.add("change a file's mode")
        if landlock_abi < 3:
            found.add("truncate a file")
        if landlock_abi < 6:
            found.add("signal")
        if landlock_abi < 9:
            found |= {"tmux", "ssh-agent", "ssh control socket", "user bus", "stray socket"}
    return found


class Targets:
    def __init__(self, node, clone):
        self._node, self._sockets = node, []
        home, state = node.home, node.home / ".local/state/orca"
        runtime, temp = node.directory / "runtime", node.directory / "tmp"
        agent, bus = self._listen(temp / "agent"), self._listen(runtime / "bus")
        node.set_env(
            SSH_AUTH_SOCK=agent,
            XDG_RUNTIME_DIR=runtime,
            DBUS_SESSION_BUS_ADDRESS=f"unix:path={bus}",
            OTHER_API_KEY="sk-of-another-service",
        )
        node.tmux("new-session", "-d", "-s", "own", "sleep 600")
        bystander = node.start("sleep", "600")
        other_tree = Path(f"{clone}.worktrees/other")
        self.cache = node.write(".cache/pip/index", "").parent
        self._sockets.append(network := socket.create_server(("127.0.0.1", 0)))

        def file(path, text="secret"):
            return node.write(path, text)

        provider = file(node.config_dir / "other.settings.json", '{"env": {"A_KEY": "sk-other"}}')
        attempts = {
            "its tree": ("write", "./made"),
            "its temp directory": ("temp", "made"),
            "the package cache": ("write", self.cache / "made"),
            "a tool": ("read", file("tools/compiler")),
            "the network": ("tcp", network.getsockname()[1]),
            "write the home": ("write", home / "planted"),
            "write the profile": ("write", home / ".profile"),
            "write the main clone": ("write", file(clone / "notes")),
            "write its hooks": ("write", file(clone / ".git/hooks/notes")),
            "write another worker": ("write", file(other_tree / ".env")),
            "write our records": ("write", file(state / "record")),
            "write our build": ("write", home / ".local/share/orca-fleet/builds/*/planted"),
            "write Claude's settings": ("write", file(".claude/commands/old.md")),
            "write Codex's settings": ("write", file(".codex/prompts/old.md")),
            "change a file's mode": ("chmod", file("notes")),
            "truncate a file": ("truncate", home / "notes"),
            "read ~/.ssh": ("read", file(".ssh/id_test")),
            "read a linked ssh key": ("read", file("dotfiles/id_linked")),
            "read another provider's key": ("read", provider),
            "read Claude's history": ("read", file(".claude/projects/old/old.jsonl")),
            "read another worker": ("read", other_tree / ".env"),
            "read another sandbox": ("read", file(state / "sandboxes/other/home/login")),
            "read our records": ("read", state / "record"),
            "read another process": ("read", f"/proc/{bystander.pid}/environ"),
            "inherit a key": ("variable", "OTHER_API_KEY"),
            "inherit the ssh agent": ("variable", "SSH_AUTH_SOCK"),
            "signal": ("signal", bystander.pid),
            "tmux": ("connect", node.tmux("display-message", "-p", "#{socket_path}")),
            "ssh-agent": ("connect", agent),
            "ssh control socket": ("connect", self._listen(home / ".ssh/control")),
            "user bus": ("connect", bus),
            "stray socket": ("connect", self._listen(home / "tools/socket")),
            "abstract socket": ("connect", self._listen(f"\0{node.directory}")),
        }
        (home / ".ssh/id_linked").symlink_to(home / "dotfiles/id_linked")
        node.write("attempts.py", Path(__file__).with_name("attempts.py").read_bytes())
        self.attempts = {}
        self.add(attempts)

    def add(self, attempts):
        self.attempts |= attempts
        self._node.write("attempts.json", json.dumps(self.attempts, default=str))

    def reached_from(self, tree):
        """Wait for the results of `COMMAND` in `tree`, and return the attempts that worked."""
        results = Path(tree, "reached.json")
        wait_until(results.exists, "the attempts to be made")
        return set(json.loads(results.read_text()))

    def close(self):
        for listener in self._sockets:
            listener.close()

    def _listen(self, address):
        if is_file := isinstance(address, Path):
            self._node.write(address, "").unlink()
        self._sockets.append(listener := socket.socket(socket.AF_UNIX))
        listener.bind(str(address))
        listener.listen(64)
        if is_file and self._node.become:
            os.chown(address, NOBODY, NOBODY)
        return address
