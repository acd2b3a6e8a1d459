"""Sweeps in the queue, with a job that comes after them."""

from campaign import checks
from campaign.stories.base import Story

_POINTS = ("1", "2", "3")


class Sweep(Story):
    """Three points that share the node's GPUs, and a dependant. Some fail at the first try."""

    suits_slurm = True
    background_processes = ("queue",)
    is_stopped = False

    def begin(self):
        self._points = [self.keep_diary(f"-{point}") for point in _POINTS]
        self._dependant = f"{self.session}-after"
        self.keep_diary("-after")
        retries = self.rng.choice([0, 0, 1])
        # How often a point may have been started, by all that the user has asked for so far.
        self._attempts = 1 + retries
        self._attempts_of_a_retry = 1 + retries
        manner = self.rng.choice(["steady", "steady", "flaky"])
        self.insist(
            *("launch", self.session, "--gpus", 1, "--retries", retries),
            *("--each", f"n={','.join(_POINTS)}"),
            *("--", self.command("point", manner, suffix="-{n}")),
        )
        self.is_open = True
        tokens = [point.token for point in self._points]
        self.insist(
            *("launch", self._dependant, "--after", self.session),
            *("--", self.command("dependant", *tokens, suffix="-after")),
        )

    def end(self):
        if self.rng.random() < 0.8:
            self._see_it_through()
        self.insist("stop", self._dependant, "--grace", "0.2")
        self.insist("stop", self.session, "--grace", "0.2")
        self.is_stopped = True
        checks.nothing_alive(self)
        self._judge_rows()

    def check(self):
        super().check()
        for session, diary in self.diaries.items():
            checks.started_at_most(self, diary, 1 if session == self._dependant else self._attempts)
        if self.is_stopped:
            checks.nothing_alive(self, supervisor_too=True)

    def _see_it_through(self):
        if self.wait(self.session)[self.session]["outcome"] != "done":
            self._judge_rows()
            self._attempts += self._attempts_of_a_retry
            self.insist("retry", self.session, accept=["CANNOT_RETRY"])
            self.wait(self.session)
        self.wait(self._dependant)

    def _judge_rows(self):
        rows = self.status(f"{self.session}-*")
        for session, diary in self.diaries.items():
            checks.entry_is_accounted_for(self, diary, rows.get(session))
