"""What users do. A story has a beginning and an ending, which may come a round later."""

import time

from campaign import checks
from campaign.world import PROVIDER
from tests.support.waiting import wait_until

_FULL = ("PROVIDER_LEASES_TAKEN", "MAX_WORKERS_REACHED")


class Story:
    def __init__(self, user, node, session, token, rng, tally):
        self.user, self.world, self.pm, self.node = user, user.world, user.pm, node
        self.session, self.token, self.rng = session, token, rng
        self.transcript = []
        # Whether it has left something for `end` to deal with.
        self.is_open = False
        self._tally = tally

    def note(self, line):
        self.transcript.append(f"{time.strftime('%X')} {line}")

    def expect(self, check, holds, problem):
        self._tally.judge(check, holds, f"{self.token} on {self.node.name}: {problem}", self)

    def insist(self, command, *words, accept=()):
        return self.user.insist(self, command, *words, accept=accept)


class Job(Story):
    """A long job, with children that are hard to stop."""

    kind = "long"
    is_wanted_alive = False
    is_stopped = False

    def begin(self):
        options = ["--tty"] * (self.rng.random() < 0.3)
        self._started(self.insist("launch", self.session, *options, "--", self._command())["job"])

    def end(self):
        self._stop()

    def told(self, word):
        """What follows `word` in each line of the job's diary that starts with it."""
        lines = self._diary.read_text().splitlines() if self._diary.exists() else []
        return [line[len(word) + 1 :] for line in lines if line.split()[0] == word]

    def is_running(self):
        return any(checks.bears_token(int(pid), self.token) for pid in self.told("started"))

    def check(self):
        checks.started_once(self)
        if self.is_wanted_alive:
            checks.job_unharmed(self)
        if self.is_stopped:
            checks.nothing_alive(self, supervisor_too=True)

    @property
    def _diary(self):
        return self.world.root / "diaries" / self.token

    def _command(self):
        return f"exec bash {self.world.programs}/job.sh {self.kind} {self.token} {self._diary}"

    def _started(self, job):
        self.is_open = True
        # A supervisor that is killed just before it starts the job leaves it orphaned.
        wait_until(lambda: self.told("started") or self._has_ended(job["job_id"]))
        if self.kind != "brief" and self.told("started"):
            self.is_wanted_alive = True
            wait_until(lambda: self.told("ready") or not self.is_running())

    def _has_ended(self, job_id):
        time.sleep(0.1)
        if self.told("started"):
            return False
        shown = self.user.run(self, "status", self.session)
        self.user.repair(self, shown.stdout)
        jobs = shown.json.get("jobs", []) if shown.returncode == 0 else []
        return any(job["job_id"] == job_id and job["state"] != "running" for job in jobs)

    def _ask_to_end(self):
        if self.is_wanted_alive:
            checks.job_unharmed(self)
        self.is_wanted_alive = False

    def _stop(self):
        self._ask_to_end()
        self.insist("stop", self.session, "--grace", "0.2")
        self._confirm_stopped()

    def _confirm_stopped(self):
        self.is_stopped = True
        checks.nothing_alive(self)


class BriefJob(Job):
    """It has ended before its launch can be repeated, so only the operation's id recognises it."""

    kind = "brief"


class Worker(Job):
    """It commits and edits, and pushes nothing, so its cleanup has to rescue all of it."""

    kind = "worker"
    cleanup = None

    def begin(self):
        spawned = self.insist(
            *("spawn", self.session, "--branch", self.session, "--worker-backend", "custom"),
            *("--api-provider", PROVIDER, "--prompt", "Work.", "--command", self._command()),
            accept=_FULL,
        )
        if "error" in spawned:
            self.expect("once", not self.told("started"), "it started, and its spawn was refused")
            return
        self._started(spawned)
        self.node.workers.append(self)
        checks.within_lease_limit(self)
        if self.told("ready"):
            assert self.told("key") == [str(len(self.world.key))], "the worker has no key to leak"

    def end(self):
        if self.rng.random() < 0.3:
            self.insist("collect", self.session)
        if self.rng.random() < 0.5:
            self._stop()
        self._ask_to_end()
        self.cleanup = self.insist("cleanup", self.session, "--force-with-reason", "superseded")
        self._confirm_stopped()
        self.node.workers.remove(self)

    def check(self):
        super().check()
        if self.cleanup:
            checks.work_is_safe(self)


class Patch(Story):
    """A patch of several files, which would show if applied twice; then, often, its rollback."""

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
        file = self.world.root / "diaries" / f"{self.token}.patch"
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


WEIGHTS = {Job: 3, BriefJob: 2, Worker: 4, Patch: 4}
