"""What a job has really done, in its own words. programs/job.sh writes it."""


class Diary:
    """One job's diary, over all its attempts. Its processes have `token` among their arguments."""

    def __init__(self, story, token):
        self.token = token
        self.path = story.world.diaries / token
        self._node = story.node

    def told(self, word):
        """Return what follows `word` in each line that starts with it."""
        lines = self.path.read_text().splitlines() if self.path.exists() else []
        return [line[len(word) + 1 :] for line in lines if line.split()[0] == word]

    def live_pids(self):
        return [pid for pid, words in self._node.command_lines() if self.token in words]

    def is_running(self):
        """Return whether the script itself is alive, whatever has become of its children."""
        lines = self._node.command_lines()
        return any(words[:1] == ["bash"] and words[-1] == self.token for _, words in lines)
