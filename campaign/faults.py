"""The faults. Each is chosen with its moment from the seed, and counts only if it really fires."""

import os
import random
import threading
from contextlib import ExitStack, contextmanager, nullcontext
from typing import NamedTuple

from campaign import corruption, moments, processes, slurm
from campaign.moments import OUTPUT, SBATCH
from campaign.world import CURRENT_RELEASES, OLD_RELEASE
from tests.support.relay import DOWN, UP

# Longer than either end waits for a silent peer.
_SILENCE_SECONDS = 50
_FAULTS_A_TRY = (1, 2, 3, 4, 4)
# What orca-ctl exits with when its output is full, or is a closed pipe.
_UNPRINTED = (70, 141)


def choose(story, command, due):
    """Return the faults for one try: up to four, each aimed at another place."""
    rng = random.Random(story.rng.random())
    free = {place for place, size in moments.sizes(command).items() if size}
    free -= {"queue", "checker"} - set(story.background_processes)
    possible = [kind for kind in KINDS if KINDS[kind].fits(story)]
    chosen = []
    for _ in range(rng.choice(_FAULTS_A_TRY)):
        kinds = [kind for kind in possible if free & set(KINDS[kind].places)]
        weights = [KINDS[kind].weight for kind in kinds]
        if not any(weights):
            break
        wanted = [kind for kind in due if kind in kinds and not chosen]
        kind = wanted[0] if wanted else rng.choices(kinds, weights)[0]
        place = rng.choice([place for place in KINDS[kind].places if place in free])
        # A link has one trap, for both directions.
        free -= {UP, DOWN} if place in (UP, DOWN) else {place}
        chosen.append(Fault(story, command, random.Random(rng.random()), kind, place))
    return chosen


class Fault:
    """One fault, aimed at one try of one command."""

    def __init__(self, story, command, rng, kind, place):
        self.kind, self.fired = kind, False
        # What the command gets as its standard output, in place of a pipe that is read.
        self.stdout = None
        self._story, self._rng, self._command, self._place = story, rng, command, place
        self._world, self._pm, self._node = story.world, story.pm, story.node
        self._link = self._pm.links[self._node.name]
        self._aftermath = ExitStack()
        self._command_ended = threading.Event()
        self._count = rng.randint(1, moments.sizes(command)[place])
        self._detail, self._mishap = "", None

    def __str__(self):
        moment = "byte {1} {0}" if self._place in (UP, DOWN) else "step {1} of the {0}"
        return f"{self.kind} at {moment.format(self._place, self._count)} {self._detail}".strip()

    @contextmanager
    def armed(self):
        if self._place in (OUTPUT, SBATCH):
            moment = nullcontext(KINDS[self.kind].action(self, None))
        elif self._place in (UP, DOWN):
            moment = self._link.at_byte(self._place, self._count, self._strike)
        else:
            target = moments.target(self._place, self._command, self._story.session)
            moment = moments.at_step(self._machine, target, self._count, self._strike)
        with self._aftermath, moment:
            yield
        if self._mishap:
            raise self._mishap

    def command_has_ended(self, result):
        self._command_ended.set()
        if self._place == SBATCH:
            self.fired = self._world.cluster.has_lost_a_reply()
        if self._place == OUTPUT:
            self.fired = result.returncode in _UNPRINTED
            # With no news, `events` prints nothing.
            is_told = result.returncode or self._command == "events"
            self._story.expect("recovery", is_told, "it exited 0 with its answer lost")

    @property
    def _machine(self):
        return self._pm if self._place == "controller" else self._node

    def _strike(self, halted_pid):
        try:
            self.fired = bool(KINDS[self.kind].action(self, halted_pid))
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
            self._kill_one(self._pm, "controller")
        self._link.resume()
        return True

    def _silence(self, pid):
        return self._stall(pid, _SILENCE_SECONDS)

    def _kill(self, halted_pid):
        """Kill the process that the kind names: the halted one, if that has this role."""
        role = self.kind.split()[0]
        machine = self._pm if role == "controller" else self._node
        if role == self._place:
            return processes.kill(machine, halted_pid)
        killed = self._kill_one(machine, role)
        if killed and role == "tmux":
            self._node.tmux_was_killed = True
        return killed

    def _kill_one(self, machine, wanted):
        found = [process.pid for process, role in machine.processes() if role == wanted]
        return bool(found) and processes.kill(machine, self._rng.choice(found))

    def _reboot(self, _pid):
        self._world.reboot(self._node)
        return True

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
        path = corruption.damage_recent_file(self._machine, self._world.damaged, self._rng)
        self._detail = f"({path})"
        return path

    def _break_output(self, _pid):
        if self._rng.random() < 0.5:
            self.stdout, self._detail = os.open("/dev/full", os.O_WRONLY), "(a full file)"
        else:
            unread, self.stdout = os.pipe()
            os.close(unread)
            self._detail = "(a closed pipe)"
        self._aftermath.callback(os.close, self.stdout)

    def _lose_sbatch_reply(self, _pid):
        self._world.cluster.lose_next_reply()

    def _restart_slurm(self, _pid):
        self._world.cluster.restart_controller(self._rng.uniform(0, 1))
        return True

    def _cancel_from_outside(self, _pid):
        return self._world.cluster.cancel_one(self._story.session, self._rng)

    def _kill_task(self, pid):
        return slurm.kill_task(self._node, pid)

    def _upgrade(self, _pid):
        """The user installs the next build, or comes back from release 0.1."""
        if not self._pm.is_downgraded:
            (self._pm.release,) = set(CURRENT_RELEASES) - {self._pm.release}
        self._pm.is_downgraded = False
        return self._use_under_the_call(self._pm.release)

    def _downgrade(self, _pid):
        """The user goes back to release 0.1, for whatever it can do, until an upgrade."""
        self._pm.is_downgraded = True
        self._story.user.due += ["upgraded"] * (self._rng.random() < 0.5)
        return self._use_under_the_call(OLD_RELEASE)

    def _use_under_the_call(self, release):
        """That release is installed while a call is halted. Afterwards it looks, and prunes.

        `status` could wait for a lock that the halted process holds, so it comes afterwards.
        """
        run = self._story.user.run
        self._aftermath.callback(run, self._story, "gc", "--execute", release=release)
        self._aftermath.callback(run, self._story, "status", release=release)
        return run(self._story, "ls", "bin", release=release).returncode == 0


class Kind(NamedTuple):
    weight: float
    action: object
    # The places at which it may strike. One that is listed twice is twice as likely.
    places: tuple
    fits: object = lambda story: True


def _runs_todays_code(story):
    return story.user.release_for(story) != OLD_RELEASE


def _is_on_slurm(story):
    return story.node.is_login_node


def _is_on_tmux(story):
    return not story.node.is_login_node


_BYTES = (UP, DOWN)
_NODE_STEPS = ("server", "server", "supervisor", "queue", "checker")
KINDS = {
    "link cut": Kind(14, Fault._cut, (*_BYTES, *_BYTES, "server")),
    "link stalled": Kind(6, Fault._stall, _BYTES),
    "link silent": Kind(0, Fault._silence, (DOWN,)),
    "controller killed": Kind(12, Fault._kill, (*_BYTES, "controller", "controller", "server")),
    # Release 0.1 forgets an operation's id before it prints the answer.
    "answer unprintable": Kind(3, Fault._break_output, (OUTPUT,), _runs_todays_code),
    "server killed": Kind(20, Fault._kill, (*_NODE_STEPS, "server")),
    "supervisor killed": Kind(10, Fault._kill, ("server", "supervisor", "supervisor"), _is_on_tmux),
    "queue killed": Kind(10, Fault._kill, ("queue", "queue", "queue", "server"), _is_on_tmux),
    "checker killed": Kind(10, Fault._kill, ("checker",), _is_on_tmux),
    "tmux server killed": Kind(5, Fault._kill, _NODE_STEPS, _is_on_tmux),
    "node rebooted": Kind(1.5, Fault._reboot, _NODE_STEPS),
    "disk filled": Kind(12, Fault._fill_disk, (*_NODE_STEPS, "controller")),
    "state file corrupted": Kind(10, Fault._corrupt, (*_NODE_STEPS, "controller")),
    "upgraded": Kind(0.5, Fault._upgrade, ("server",)),
    "downgraded to 0.1": Kind(0.7, Fault._downgrade, ("server",)),
    "sbatch's reply lost": Kind(20, Fault._lose_sbatch_reply, (SBATCH,), _is_on_slurm),
    "slurmctld restarted": Kind(4, Fault._restart_slurm, ("server", "supervisor"), _is_on_slurm),
    "cancelled from outside": Kind(
        5, Fault._cancel_from_outside, ("server", "supervisor"), _is_on_slurm
    ),
    "Slurm task killed": Kind(5, Fault._kill_task, ("supervisor",), _is_on_slurm),
}
