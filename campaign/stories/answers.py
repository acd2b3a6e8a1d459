"""Workers that ask two questions. An answer must reach the first, once, and never the second."""

import time

from campaign.stories.workers import LandingStory
from campaign.world import AGENT_PROVIDER
from tests.support.agent_workers import committing, needing_approval, reporting
from tests.support.model_server import Say

# A fault may have ended the agent or its terminal, or closed its dialog.
_UNANSWERABLE = ("AGENT_NOT_LISTENING", "NO_TERMINAL", "QUESTION_NOT_OPEN")
# The user has moved its damaged plan away. The story does stop the job, and lands its work.
_PLAN_IS_GONE = "Stop the job, and spawn anew."


class Asker(LandingStory):
    """A script under the name of an agent without hooks, with prompts for y or n."""

    def begin(self):
        self.diary = self.keep_diary()
        self._answers = 0
        if self.spawn("--api-provider", AGENT_PROVIDER, *self._agent()):
            self._answer()

    def end(self):
        if self.rng.random() < 0.5 and self._answer():
            self.wait(self.session, or_until=_is_unwatched)
        self.insist("stop", self.session, "--grace", "0.2")
        self.land(self.session)

    def check(self):
        super().check()
        taken = self.diary.told("answered")
        is_right = taken == ["1 y", "2 y"][: len(taken)] and len(taken) <= self._answers
        self.expect("answers", is_right, f"it was given {self._answers} answers, and took {taken}")

    def _agent(self):
        return "--worker-backend", "codebuddy", "--remote-env", f"JOB={self.command('asker')}"

    def _answer(self):
        """Say yes to its next question. Return False if a fault has left none to answer."""
        if (
            self.wait(self.session, or_until=_is_unwatched)[self.session]["outcome"]
            != "needs_input"
        ):
            return False
        self._answers += 1
        reply = self.insist("answer", self.session, "yes", accept=(*_UNANSWERABLE, _PLAN_IS_GONE))
        if "error" in reply:
            return False
        # A second keystroke would now meet the next question.
        time.sleep(0.3)
        self.check()
        return True


def _is_unwatched(job):
    """Without its supervisor or its terminal, nobody sees an agent's dialogs. `status` says so."""
    return " is gone" in (job.get("note") or "")


class RealAgent(Asker):
    """Claude Code or Codex, whose scripted model asks leave to run two commands."""

    def _agent(self):
        backend = self.rng.choice(["claude-code", "codex"])
        approvals = (
            needing_approval(backend, f"echo answered {number} y | tee -a {self.diary.path}")
            for number in (1, 2)
        )
        work = committing(backend, f"{self.token}.txt")
        steps = (*approvals, *work, reporting(backend, "done"), Say("Done."))
        self.world.model.script(f"Do {self.token}.", *steps)
        return "--worker-backend", backend, "--trust-worktree"
