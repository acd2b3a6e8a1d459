"""Jobs that are launched directly, and stopped."""

from campaign import checks
from campaign.stories.base import Story


class LongJob(Story):
    """A long job, with children that are hard to stop."""

    suits_release_0_1 = True
    kind = "long"
    is_wanted_alive = False
    is_stopped = False

    def begin(self):
        self.diary = self.keep_diary()
        options = ["--tty"] * (self.rng.random() < 0.3)
        self.insist("launch", self.session, *options, "--", self.command(self.kind))
        self._started()

    def end(self):
        self._stop()

    def check(self):
        super().check()
        checks.started_at_most(self, self.diary, 1)
        if self.is_wanted_alive:
            checks.job_unharmed(self, self.diary)
        if self.is_stopped:
            checks.nothing_alive(self, supervisor_too=True)

    def _started(self):
        self.is_open = True
        # A supervisor that is killed just before it starts the job leaves it orphaned.
        if self.await_word(self.diary, "started") and self.kind != "brief":
            self.is_wanted_alive = True
            self.await_word(self.diary, "ready")

    def _ask_to_end(self):
        if self.is_wanted_alive:
            checks.job_unharmed(self, self.diary)
        self.is_wanted_alive = False

    def _stop(self):
        self._ask_to_end()
        self.insist("stop", self.session, "--grace", "0.2")
        self._confirm_stopped()

    def _confirm_stopped(self):
        self.is_stopped = True
        checks.nothing_alive(self)


class BriefJob(LongJob):
    """It has ended before its launch can be repeated, so only the operation's id recognises it."""

    suits_slurm = True
    kind = "brief"


class GpuJob(BriefJob):
    """It takes a GPU past the queue, while sweeps wait for one."""

    def begin(self):
        self.diary = self.keep_diary()
        words = (self.session, "--gpus", 1, "--", self.command("point", "steady"))
        launched = self.insist("launch", *words, accept=["GPUS_BUSY"])
        if "error" in launched:
            checks.started_at_most(self, self.diary, 0)
        else:
            self._started()
