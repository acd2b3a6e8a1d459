"""The faults. Each is chosen with its moment from the seed, and counts only if it really fires."""

import os
import threading
from contextlib import ExitStack, contextmanager, suppress

from campaign import moments
from campaign.world import RELEASES
from node_agent.patch.journal import SCRATCH_PREFIX
from tests.support.relay import DOWN, UP

# For each command: the server's area, then about how many side effects the server, the controller
# and the supervisor have, and how many bytes go up and down.
_SIZES = {
    "launch": ("jobs", 12, 6, 22, 1000, 1100),
    "spawn": ("workers", 48, 18, 26, 2600, 2600),
    "stop": ("jobs", 12, 2, 14, 700, 700),
    "collect": ("delivery", 16, 12, 0, 1000, 2000),
    "cleanup": ("delivery", 100, 24, 14, 1800, 4500),
    "patch": ("patch", 30, 6, 0, 1300, 1800),
    "rollback": ("patch", 22, 2, 0, 650, 1800),
}
_STATE = (".local/state", "project/.git/orchestration")
_RECENT_FILES = 15
# Longer than either end waits for a silent peer.
_SILENCE_SECONDS = 50


class Fault:
    """One fault, aimed at one try of one command."""

    def __init__(self, story, command, rng, kind=None):
        self.fired = False
        self._story, self._rng = story, rng
        self._world, self._pm, self._node = story.world, story.pm, story.node
        self._link = self._pm.links[self._node.name]
        self._aftermath = ExitStack()
        self._command_ended = threading.Event()
        self._area, *steps, up, down = _SIZES[command]
        steps = dict(zip(("server", "controller", "supervisor"), steps, strict=True))
        self.kind = kind or rng.choices(list(KINDS), [weight for weight, *_ in KINDS.values()])[0]
        _, self._action, places = KINDS[self.kind]
        sizes = {**steps, UP: up, DOWN: down}
        self._place = rng.choice([place for place in places if sizes[place]])
        self._count = rng.randint(1, sizes[self._place])
        self._detail, self._mishap = "", None

    def __str__(self):
        moment = "byte {1} {0}" if self._place in (UP, DOWN) else "step {1} of the {0}"
        return f"{self.kind} at {moment.format(self._place, self._count)} {self._detail}".strip()

    @contextmanager
    def armed(self):
        if self._place in (UP, DOWN):
            moment = self._link.at_byte(self._place, self._count, self._strike)
        else:
            target = self._area if self._place == "server" else self._story.session
            moment = moments.at_step(self._machine, target, self._count, self._strike)
        with self._aftermath, moment:
            yield
            self._command_ended.set()
        if self._mishap:
            raise self._mishap

    @property
    def _machine(self):
        return self._pm if self._place == "controller" else self._node

    def _strike(self, halted_pid):
        try:
            self.fired = bool(self._action(self, halted_pid))
        except Exception as error:  # In a link's thread, nobody would hear of it.
            self._mishap = error

    def _cut(self, _pid):
        self._link.cut()
        return True

    def _stall(self, _pid, seconds=None):
        self._link.stall()
        self._command_ended.wait(seconds or self._rng.uniform(0.05, 0.6))
        ending = self._rng.choice(["resumed", "cut", "given up"]) if seconds is None else "resumed"
        self._detail = f"({ending})"
        if ending == "cut":
            self._link.cut()
        elif ending == "given up":  # What is held up arrives while the user tries again.
            self._kill_controller(None)
        self._link.resume()
        return True

    def _silence(self, pid):
        return self._stall(pid, _SILENCE_SECONDS)

    def _kill_controller(self, _pid):
        return self._kill_one(self._pm, "controller")

    def _kill_server(self, pid):
        if self._place == "server":
            return self._world.kill(self._node, pid)
        return self._kill_one(self._node, "server")

    def _kill_supervisor(self, pid):
        if self._place == "supervisor":
            return self._world.kill(self._node, pid)
        return self._kill_one(self._node, "supervisor")

    def _kill_tmux(self, _pid):
        killed = self._kill_one(self._node, "tmux")
        self._node.tmux_was_killed |= killed
        return killed

    def _kill_one(self, machine, wanted):
        found = [process.pid for process, role in machine.processes() if role == wanted]
        return bool(found) and self._world.kill(machine, self._rng.choice(found))

    def _fill_disk(self, _pid):
        full = ExitStack()
        full.enter_context(self._machine.disk.full(self._rng.choice([0, 0, 1, 3])))
        seconds = self._rng.uniform(0.2, 1.5)

        def empty():
            with full:
                self._command_ended.wait(seconds)

        emptier = threading.Thread(target=empty)
        emptier.start()
        self._aftermath.callback(emptier.join)
        return True

    def _corrupt(self, _pid):
        with suppress(FileNotFoundError, IndexError):
            path = self._rng.choice(_recent_state_files(self._machine, self._world.damaged))
            with open(path, "r+b", buffering=0) as file:
                before = file.read()
                half = before[: len(before) // 2]
                noise = b"\xff" + self._rng.randbytes(len(before) - len(half))[1:]
                after = self._rng.choice([b"", half, bytes(len(before)), half + noise, b"[]"])
                # A backup that is still being filled will be met under its final name.
                for name in (path, path.replace(SCRATCH_PREFIX, "")):
                    self._world.damaged[name] = (before, after)
                os.pwrite(file.fileno(), after, 0)
                file.truncate(len(after))
            self._detail = f"({os.path.relpath(path, self._machine.home)})"
            return True
        return False

    def _upgrade(self, _pid):
        """The next release is installed under a call in progress, and then `gc` prunes builds."""
        user = self._story.user
        self._pm.release = (self._pm.release + 1) % RELEASES
        installing = user.run(self._story, "ls", "bin")
        self._aftermath.callback(user.run, self._story, "gc", "--execute")
        return "installed build" in installing.stderr


_BYTES = (UP, DOWN)
_NODE_STEPS = ("server", "server", "supervisor")
# Each with its weight, and the moments at which it may strike.
KINDS = {
    "link cut": (14, Fault._cut, (*_BYTES, *_BYTES, "server")),
    "link stalled": (8, Fault._stall, _BYTES),
    "link silent": (0, Fault._silence, (DOWN,)),
    "controller killed": (12, Fault._kill_controller, (*_BYTES, "controller", "server")),
    "server killed": (22, Fault._kill_server, (*_NODE_STEPS, "server")),
    "supervisor killed": (12, Fault._kill_supervisor, ("server", "supervisor", "supervisor")),
    "tmux server killed": (7, Fault._kill_tmux, _NODE_STEPS),
    "disk filled": (13, Fault._fill_disk, (*_NODE_STEPS, "controller")),
    "state file corrupted": (11, Fault._corrupt, (*_NODE_STEPS, "controller")),
    "archive upgraded": (1, Fault._upgrade, ("server",)),
}


def _recent_state_files(machine, damaged):
    """Those written last, which the next command is the most likely to read."""
    found = []
    for top in _STATE:
        for directory, _, names in os.walk(machine.home / top):
            for path in (f"{directory}/{name}" for name in names if not name.endswith(".log")):
                with suppress(FileNotFoundError):
                    status = os.stat(path)
                    if status.st_size and path not in damaged and ".tmp" not in path:
                        found.append((status.st_mtime, path))
    return [path for _, path in sorted(found)[-_RECENT_FILES:]]
