"""What all stories share: a transcript, expectations, and ways to wait."""

import time

from campaign import checks
from campaign.diaries import Diary
from campaign.user import StuckError
from tests.support.waiting import wait_until

_WAIT_SECONDS = 4
_SETTLING_SECONDS = 90


class Story:
    # Whether release 0.1 has all the commands and flags that it uses.
    suits_release_0_1 = False
    suits_slurm = False
    is_sandboxed = False
    # Those that its work starts on the node, besides a supervisor. Faults are aimed at them too.
    background_processes = ()

    def __init__(self, user, node, session, token, rng, tally):
        self.user, self.world, self.pm, self.node = user, user.world, user.pm, node
        self.session, self.token, self.rng = session, token, rng
        self.transcript, self.began = [], time.time()
        # Whether it has left something for `end` to deal with.
        self.is_open = False
        # The sessions of its workers, from an accepted spawn until their cleanup.
        self.workers = []
        # A diary for each of its sessions.
        self.diaries = {}
        self._tally = tally
        self._boot = node.boot_id

    def check(self):
        """Judge what must hold at the end of each round."""
        for diary in self.diaries.values():
            checks.told_no_wrong(self, diary)
        if self.is_sandboxed:
            checks.stayed_in_sandbox(self)

    def note(self, line):
        self.transcript.append(f"{time.strftime('%X')} {line}")

    def expect(self, check, holds, problem):
        self._tally.judge(check, holds, f"{self.token} on {self.node.name}: {problem}", self)

    def insist(self, command, *words, **criteria):
        return self.user.insist(self, command, *words, **criteria)

    def sandbox_or_not(self):
        """Return the flags that confine one worker in three, and have it try to get out."""
        if self.rng.random() >= 1 / 3 or not self.world.has_bubblewrap:
            return ()
        self.is_sandboxed, self.suits_release_0_1 = True, False
        return "--sandbox", "--remote-env", "MUST_BE_CONFINED=1"

    def was_rebooted(self):
        return self.node.boot_id != self._boot

    def command(self, kind, *arguments, suffix=""):
        """Return the command line of programs/job.sh, with the token `self.token + suffix`."""
        words = [self.world.programs / "job.sh", kind, self.world.diaries, self.node.name]
        return " ".join(map(str, ["exec bash", *words, *arguments, self.token + suffix]))

    def keep_diary(self, suffix=""):
        """Return the diary of the session whose name, like its token, ends with `suffix`."""
        return self.diaries.setdefault(self.session + suffix, Diary(self, self.token + suffix))

    def status(self, *sessions):
        """Return the newest row of each session, once the user has repaired what they name."""
        shown = self.insist("status", *sessions, accept=["NO_SUCH_SESSION"], until=_knows_all)
        # A job does not supersede an earlier worker of its name.
        rows = [row for row in shown.get("jobs", []) if not row.get("cleaned_up")]
        newest_last = sorted(rows, key=lambda row: not row.get("superseded"))
        return {row["session"]: row for row in newest_last}

    def wait(self, *sessions, or_until=lambda _job: False):
        """Return `wait`'s reply for each session, once each has ended or needs the user."""
        give_up_at = time.monotonic() + _SETTLING_SECONDS
        while time.monotonic() < give_up_at:
            waited = self.insist("wait", *sessions, "--timeout", _WAIT_SECONDS)
            if all(_is_settled(one) or or_until(one["job"] or {}) for one in waited["jobs"]):
                return {one["session"]: one for one in waited["jobs"]}
            self.user.repair(self, self.user.run(self, "status").stdout)
        raise StuckError(f"{', '.join(sessions)} had not settled after {_SETTLING_SECONDS} s")

    def await_word(self, diary, word):
        """Wait until the job tells `word`. Return False if a fault ends it first."""
        looked = time.monotonic()

        def has_ended():
            nonlocal looked
            if time.monotonic() - looked < 2 or diary.is_running():
                return False
            looked = time.monotonic()
            shown = self.user.run(self, "status", self.session)
            self.user.repair(self, shown.stdout)
            jobs = shown.json.get("jobs", []) if shown.returncode == 0 else []
            return jobs and jobs[0]["state"] not in ("queued", "running")

        try:
            wait_until(lambda: diary.told(word) or has_ended(), word, _SETTLING_SECONDS)
        except AssertionError as error:
            raise StuckError(error) from None
        return bool(diary.told(word))


def _knows_all(status):
    return all(row["state"] != "unknown" for row in status["jobs"])


def _is_settled(waited):
    return waited["outcome"] != "timed_out" and (waited["job"] or {}).get("state") != "unknown"
