"""Patches and their rollbacks."""

from campaign import checks
from campaign.stories.base import Story
from tests.support.waiting import wait_until


class Patch(Story):
    """A patch of several files, which would show if applied twice; then, often, its rollback."""

    suits_release_0_1 = True
    _OLD = dict.fromkeys(("a.txt", "b/c.txt", "d.txt", "gone.txt", "old.txt"), "first\nlast\n")
    _UPDATED = ("a.txt", "b/c.txt", "d.txt")
    _HUNK = "@@\n first\n+added\n"

    def begin(self):
        self.tree = self.node.home / "trees" / self.token
        self.expected = self._OLD
        wait_until(self._plant)
        sections = [f"*** Update File: {name}\n{self._HUNK}" for name in self._UPDATED]
        new = dict.fromkeys(self._UPDATED, "first\nadded\nlast\n")
        if self.rng.random() < 0.5:
            sections += ["*** Add File: e/f/new.txt\n+new\n", "*** Delete File: gone.txt\n"]
            sections.append(f"*** Update File: old.txt\n*** Move to: moved.txt\n{self._HUNK}")
            new |= {"e/f/new.txt": "new\n", "moved.txt": new["a.txt"]}
        else:
            new = self._OLD | new
        file = self.world.diaries / f"{self.token}.patch"
        file.write_text(f"*** Begin Patch\n{''.join(sections)}*** End Patch\n")
        self._id = self.insist("patch", "--workdir", self.tree, file)["patch_id"]
        self.expected, self.is_open = new, True
        self.check()

    def end(self):
        if self.rng.random() < 0.6:
            self.insist("rollback", self._id)
            self.expected = self._OLD

    def check(self):
        checks.tree_is_whole(self)

    def _plant(self):
        try:
            return [self.node.write(self.tree / name, text) for name, text in self._OLD.items()]
        except OSError:  # Another story has filled the disk.
            return None
