"""A user at one controller, who repeats a command until it is answered, and follows its hints."""

import json
import os
import random
import subprocess
import time
from contextlib import nullcontext, suppress

from campaign import checks
from campaign.faults import Fault
from tests.support.machines import Result

MET = "  that try met: "
_MOST_FAULTS_A_COMMAND = 4
_PATIENCE_SECONDS = 30
_FEWEST_CLEAN_TRIES = 8
_COMMAND_SECONDS = 150


class StuckError(Exception):
    """A command goes on failing, though its faults are over."""


class User:
    def __init__(self, world, pm, tally):
        self.world, self.pm, self._tally = world, pm, tally
        # Kinds of fault to use before any that the seed chooses.
        self.due = []

    def insist(self, story, command, *words, accept=()):
        """The JSON of the first answer: a success, or a failure whose code is in `accept`."""
        for _ in range(story.rng.randint(1, _MOST_FAULTS_A_COMMAND)):
            rng = random.Random(story.rng.random())
            fault = Fault(story, command, rng, self.due[0] if self.due else None)
            if answer := self._try(story, command, words, accept, fault):
                return answer
        give_up_at, tries = time.monotonic() + _PATIENCE_SECONDS, 0
        while tries < _FEWEST_CLEAN_TRIES or time.monotonic() < give_up_at:
            if answer := self._try(story, command, words, accept, None):
                return answer
            tries += 1
            time.sleep(min(0.05 * 2**tries, 4))
        raise StuckError(f"{command} still fails after {tries} tries with no fault aimed at it")

    def run(self, story, command, *words):
        """One try, whose output is checked and kept in the story's transcript."""
        if self.world.is_interrupted:
            raise StuckError("the campaign was interrupted")
        program = self.world.releases[self.pm.release] / "orca-ctl"
        argv = [program, command, "--json", "-n", story.node.name, *words]
        process = self.pm.start(*argv, cwd=self.pm.project)
        self.pm.started.remove(process)
        try:
            outputs = process.communicate(timeout=_COMMAND_SECONDS)
        except subprocess.TimeoutExpired:
            process.kill()
            raise StuckError(f"{command} hung for {_COMMAND_SECONDS} s") from None
        result = Result(argv, process.returncode, *(o.decode(errors="replace") for o in outputs))
        said = " ".join((result.stdout + result.stderr).split())
        story.note(f"{command} -> {result.returncode}: {said:.700}")
        self._tally.count_command()
        checks.output(story, said)
        return result

    def repair(self, story, said):
        """Repair each damaged file that the product names, or move it away if it offers that."""
        for path, (before, after) in list(self.world.damaged.items()):
            if path in said:
                moving = "move it away" in said and story.rng.random() < 0.5
                with suppress(OSError), open(path, "r+b", buffering=0) as file:
                    if file.read() == after:
                        story.note(f"the user {'moves away' if moving else 'repairs'} {path}")
                        os.unlink(path) if moving else os.pwrite(file.fileno(), before, 0)
                    self.world.damaged.pop(path, None)

    def _try(self, story, command, words, accept, fault):
        with fault.armed() if fault else nullcontext():
            result = self.run(story, command, *words)
        answer = None
        with suppress(ValueError):
            answer = json.loads(result.stdout)
        code = answer["error"]["code"] if answer and "error" in answer else None
        is_answer = answer and (code in accept if code else _is_whole(answer))
        if fault and fault.fired:
            story.note(f"{MET}{fault}")
            self._tally.count_fault(fault.kind, felt=not is_answer)
            if fault.kind in self.due:
                self.due.remove(fault.kind)
        if is_answer:
            return answer
        self.repair(story, result.stdout)
        if code == "PATCH_UNFINISHED":
            self.run(story, "rollback", answer["error"]["hint"].split("`")[1].split()[-1])
        return None


def _is_whole(answer):
    """False if it says that a stop left survivors, or that a cleanup never reached the node."""
    return not answer.get("survivors") and answer.get("state") != "dropped"
