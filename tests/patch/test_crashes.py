"""Fail, kill and cut the power at every call of the write layer in turn."""

import os
import random
import shutil
import signal
from contextlib import suppress
from functools import partial
from itertools import count

import pytest

from node_agent.patch import retention, writes
from node_agent.system.store import disk
from tests.patch.faulty_disk import FaultyDisk, Killed
from tests.patch.helpers import Tree, envelope, history, rollback
from tests.support.capped import in_child

PATCH = envelope(
    *["*** Add File: new/deep/added", "+added"],
    *["*** Update File: updated", "-old", "+new"],
    *["*** Update File: linked", "-a long line, written in place", "+short"],
    *["*** Update File: sub/moved", "*** Move to: other/moved", "-here", "+there"],
    "*** Delete File: sub/deleted",
)
OLD_FILES = {
    "updated": b"old\n",
    "linked": b"a long line, written in place\n",
    "sub/moved": b"here\n",
    "sub/deleted": b"\xff gone\n",
}
NEW_FILES = {
    "new/deep/added": b"added\n",
    "updated": b"new\n",
    "linked": b"short\n",
    "twin": b"short\n",
    "other/moved": b"there\n",
}


def power_cuts(seed):
    rng = random.Random(seed)
    return {
        "nothing unsynced survives": lambda path, kind: False,
        "only names survive": lambda path, kind: kind == "name",
        "only the journal's side survives": lambda path, kind: "home" in path.parts,
        "only the tree's side survives": lambda path, kind: "work" in path.parts,
        "a random half survives": lambda path, kind: rng.random() < 0.5,
    }


class World:
    def __init__(self, root, monkeypatch):
        self.root = root
        self.tree = Tree(root / "work")
        monkeypatch.setenv("HOME", str(root / "home"))
        self.disk = FaultyDisk(root, monkeypatch)
        self.reset()
        self.old = self.tree.everything()
        assert self.apply().state == "applied"
        self.new = self.tree.everything()
        assert self.tree.files() == NEW_FILES

    def reset(self):
        shutil.rmtree(self.root)
        (self.root / "home/.local/state/orca/backups").mkdir(parents=True)
        self.tree.fill(OLD_FILES)
        os.link(self.tree / "linked", self.tree / "twin")
        for name in ("updated", "sub/moved", "sub/deleted"):
            (self.tree / name).chmod(0o751)
        self.disk.take_as_synced()
        self.disk.arm(None, None)

    def apply(self):
        return self.tree.patch(PATCH, patch_id="p")

    def undo(self):
        return rollback("p")

    def interrupt_late(self):
        """Leave every file written, and the journal still `prepared`."""
        self.disk.arm(None, None)
        self.apply()
        last_rename = len(self.disk.calls) - 1 - self.disk.calls[::-1].index("rename")
        self.reset()
        self.disk.arm("kill", last_rename)
        with pytest.raises(Killed):
            self.apply()
        assert (self.journal(), self.tree.files()) == ("prepared", NEW_FILES)

    def journal(self):
        self.disk.arm(None, None)
        return next((entry.state for entry in history("p").patches), None)

    def at_every_call(self, fault, action, prepare=lambda: None):
        """Yields, with the fault at each call in turn, the number and the answer if one came."""
        for number in count():
            self.reset()
            prepare()
            self.disk.arm(fault, number)
            answer = None
            with suppress(Killed, OSError):
                answer = action()
            if not self.disk.fired:
                assert number > 10
                return
            self.disk.arm(None, None)
            yield number, answer

    def recover(self, by_retry):
        """Check that the journal tells the truth, and that recovery leaves a whole tree."""
        state = self.journal()
        if state != "prepared":
            assert self.tree.everything() == (self.new if state == "committed" else self.old)
        if by_retry:
            assert self.apply().state == ("already_applied" if state == "committed" else "applied")
        elif state:
            assert self.undo().state in ("rolled_back", "already_rolled_back")
        # What recovery acknowledged must itself outlast a power cut.
        self.disk.cut_power(lambda path, kind: False)
        assert self.tree.everything() == (self.new if by_retry else self.old)
        assert (self.journal() == "committed") == by_retry


@pytest.fixture
def world(in_memory, monkeypatch):
    world = World(in_memory / "world", monkeypatch)
    yield world
    world.disk.close()


def test_one_failed_call_restores_every_file(world):
    for _, result in world.at_every_call("fail", world.apply):
        assert result is None or (result.state, result.exit_code()) == ("restored", 1)
        assert world.tree.everything() == world.old
        world.disk.cut_power(lambda path, kind: False)
        assert world.tree.everything() == world.old
        assert world.journal() in (None, "restored")


def test_a_disk_that_stays_broken_gives_each_files_state(world):
    seen = set()
    for number, result in world.at_every_call("fail from then on", world.apply):
        if result is None or result.exit_code() == 1:
            assert world.tree.everything() == world.old
        else:
            assert (result.state, result.exit_code()) == ("partial", 70)
            files = world.tree.files()
            for file in (file for file in result.files if not file.move_to):
                by_bytes = {OLD_FILES.get(file.path): "old", NEW_FILES.get(file.path): "new"}
                assert file.state == by_bytes.get(files.get(file.path), "other")
                seen.add(file.state)
        world.recover(by_retry=number % 2 == 0)
    assert seen == {"old", "new", "other"}


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGHUP, signal.SIGINT])
def test_a_signal_restores_every_file_unless_the_commit_has_begun(world, number):
    handler = signal.getsignal(number)
    # The calls of a dry run make the locks' directories, before there is anything to protect.
    prepare = partial(world.tree.patch, PATCH, patch_id="p", dry_run=True)
    states = []
    for _, result in world.at_every_call(
        partial(signal.raise_signal, number), world.apply, prepare
    ):
        assert (
            world.tree.everything() == {"restored": world.old, "applied": world.new}[result.state]
        )
        states.append(result.state)
    assert states == sorted(states, reverse=True) and states.count("applied") == 5
    assert signal.getsignal(number) == handler


def test_real_sigkill_at_every_call(world):
    for number in count():
        world.reset()
        world.disk.arm(lambda: os.kill(os.getpid(), signal.SIGKILL), number)
        status, _ = in_child(world.apply)
        if status == 0:
            break
        assert os.WTERMSIG(status) == signal.SIGKILL
        world.disk.take_as_synced()
        world.recover(by_retry=number % 2 == 0)
    assert number > 40


@pytest.mark.parametrize("by_retry", [False, True])
def test_kill_at_every_call(world, by_retry):
    for _ in world.at_every_call("kill", world.apply):
        world.recover(by_retry)


@pytest.mark.parametrize("cut", power_cuts(0))
@pytest.mark.parametrize("during", ["patch", "rollback"])
def test_power_cut_at_every_call(world, during, cut):
    steps = (world.apply,) if during == "patch" else (world.undo, world.apply)
    for number, _ in world.at_every_call("kill", *steps):
        world.disk.cut_power(power_cuts(number)[cut])
        world.recover(by_retry=number % 2 == 0)


@pytest.mark.parametrize("fault", ["kill", "fail"])
def test_fault_at_every_call_of_a_rollback(world, fault):
    for number, result in world.at_every_call(fault, world.undo, world.apply):
        if result:
            assert (result.state, result.exit_code()) == ("partial", 70)
        elif fault == "fail":
            assert (world.journal(), world.tree.everything()) == ("committed", world.new)
        world.recover(by_retry=number % 3 == 0)


def test_kill_at_every_call_of_a_retry_that_undoes_remains(world):
    for number, _ in world.at_every_call("kill", world.apply, world.interrupt_late):
        world.disk.cut_power(power_cuts(number)["a random half survives"])
        world.recover(by_retry=number % 2 == 0)


def test_an_id_is_never_forgotten_while_its_backup_is_pruned(world, monkeypatch):
    def prune():
        with monkeypatch.context() as later:
            later.setattr(retention, "COMMITTED_DAYS", -1)
            retention.prune_backups(dry_run=False)

    for number, _ in world.at_every_call("kill", prune, world.apply):
        world.disk.cut_power(power_cuts(number)["a random half survives"])
        assert world.apply().state == "already_applied"
        prune()
        assert os.listdir(world.root / "home/.local/state/orca/backups") == []


@pytest.mark.parametrize("dropped", ["sync", "sync_directory"])
def test_the_model_notices_a_missing_sync(world, monkeypatch, dropped):
    careless = {**vars(disk), dropped: lambda _: None}
    monkeypatch.setattr(writes, "disk", type("Careless", (), careless))
    world.reset()
    assert world.apply().state == "applied"
    world.disk.cut_power(lambda path, kind: False)
    assert world.tree.everything() != world.new
