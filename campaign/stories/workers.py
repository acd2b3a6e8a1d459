"""Workers that are shell scripts: one that is cleaned up unfinished, and those that land."""

from functools import partial

from campaign import checks
from campaign.stories.base import Story
from campaign.stories.jobs import LongJob
from campaign.world import BRIEF_PROVIDER, LONG_PROVIDER

FULL = ("PROVIDER_LEASES_TAKEN", "MAX_WORKERS_REACHED")
# Why a worker that a fault has ended, or has kept from starting, rightly does not land.
_UNFINISHED = ("NOT_FINISHED", "NOTHING_TO_LAND")
_UNSTARTED = ("NEVER_STARTED", "NO_SUCH_SESSION")


class LongWorker(LongJob):
    """It commits and edits, and pushes nothing, so its cleanup has to rescue all of it."""

    kind = "worker"
    cleanup = None

    def begin(self):
        self.diary = self.keep_diary()
        spawned = self.insist(
            *("spawn", self.session, "--branch", self.session, "--worker-backend", "custom"),
            *("--api-provider", LONG_PROVIDER, "--prompt", "Work."),
            *("--command", self.command(self.kind), *self.sandbox_or_not()),
            accept=FULL,
        )
        if "error" in spawned:
            checks.started_at_most(self, self.diary, 0)
            return
        self.workers = [self.session]
        self._started()
        self.node.long_workers.append(self.diary)
        checks.within_lease_limit(self)
        if self.diary.told("ready"):
            has_key = self.diary.told("key") == [str(len(self.world.key))]
            assert has_key, "the worker has no key to leak"

    def end(self):
        has_started = self.diary.told("started")
        if has_started and self.rng.random() < 0.3:
            self.insist("collect", self.session)
        if has_started and self.rng.random() < 0.5:
            self._stop()
        self._ask_to_end()
        self.cleanup = _force_cleanup(self, self.session)
        self._confirm_stopped()
        self.workers = []
        self.node.long_workers.remove(self.diary)

    def check(self):
        super().check()
        if self.cleanup:
            checks.work_is_safe(self, self.diary, self.cleanup.get("kept_directory"))


class LandingStory(Story):
    """Workers that are waited for and landed, or else cleaned up by force."""

    background_processes = ("checker",)
    # Whether its work fails the verify command.
    is_bad = False

    def spawn(self, *words):
        """Return the reply, or None if the node is full."""
        verify = f"sh {self.world.programs}/verify.sh {self.world.diaries}/verified"
        if self.is_sandboxed:
            verify += f" {self.node.project}/escaped"
        spawned = self.insist(
            *("spawn", self.session, "--prompt", f"Do {self.token}.", "--verify-cmd", verify),
            *words,
            accept=FULL,
        )
        if "error" in spawned:
            for diary in self.diaries.values():
                checks.started_at_most(self, diary, 0)
            return None
        self.workers, self.is_open = list(self.diaries), True
        return spawned

    def end(self):
        self.wait(*self.workers)
        for session in list(self.workers):
            self.land(session)

    def check(self):
        super().check()
        for diary in self.diaries.values():
            checks.started_at_most(self, diary, 1)

    def land(self, session):
        diary, is_squash = self.diaries[session], self.rng.random() < 0.3
        is_decided = partial(self._is_decided, diary)
        reply = self.insist("land", session, *["--squash"] * is_squash, until=is_decided)
        (landing,) = reply["workers"]
        checks.only_verified_commits(self)
        checks.landing_is_true(self, diary, landing["state"] != "kept")
        cleanup = landing["cleanup"] or {}
        if landing["state"] == "kept":
            cleanup = _force_cleanup(self, session)
        if landing["state"] == "kept" or not is_squash:
            checks.work_is_safe(self, diary, cleanup.get("kept_directory"))
        self.expect("stopped", not diary.live_pids(), f"{session} outlives its cleanup")
        self.workers.remove(session)

    def _is_decided(self, diary, reply):
        problem = reply["workers"][0]["problem"]
        final = [*_UNFINISHED, *["VERIFY_FAILED"] * self.is_bad]
        if not diary.told("started"):  # A Slurm task may be killed before it has made the branch.
            final += [*_UNSTARTED, "NOTHING_TO_COLLECT"]
        return problem is None or problem["code"] in final


class Lander(LandingStory):
    """It commits a file and reports that it is done. One in four commits a file that fails."""

    suits_slurm = True

    def begin(self):
        self.keep_diary()
        self.spawn(*self._finisher(), *self.sandbox_or_not())

    def _finisher(self, suffix=""):
        self.is_bad = self.rng.random() < 0.25
        ending = "bad" if self.is_bad else "txt"
        command = self.command("finisher", ending, self.node.lease_limit, suffix=suffix)
        return "--worker-backend", "custom", "--api-provider", BRIEF_PROVIDER, "--command", command


class QueuedWorkers(Lander):
    """Two such workers, which the queue starts as leases come free."""

    background_processes = ("checker", "queue")

    def begin(self):
        for point in "12":
            self.keep_diary(f"-{point}")
        self.spawn("--each", "n=1,2", *self._finisher(suffix="-{n}"), *self.sandbox_or_not())

    def end(self):
        for session, waited in self.wait(*self.workers).items():
            checks.entry_is_accounted_for(self, self.diaries[session], waited["job"])
        for session in list(self.workers):
            self.land(session)


def _force_cleanup(story, session):
    words = ("cleanup", session, "--force-with-reason", "superseded")
    if story.diaries[session].told("started"):
        cleanup = story.insist(*words)
    else:  # A fault may have left nothing on the node. Then only the ledger entry is dropped.
        cleanup = story.insist(*words, accept=_UNSTARTED, until=_has_reached_the_node)
    if cleanup.get("kept_whole"):  # As after a git that met a full disk. The name is needed again.
        story.note(f"the user deletes the kept branch {cleanup['remote_branch']}")
        story.node.git(story.node.project, "branch", "-D", cleanup["remote_branch"], code=None)
    return cleanup


def _has_reached_the_node(cleanup):
    said = " ".join([cleanup["because"], *cleanup["warnings"]])
    return cleanup["state"] != "dropped" or "never started" in said or "has no work" in said
