"""A user at one controller, who repeats a command until it is answered, and follows its hints."""

import json
import os
import subprocess
import time
from contextlib import ExitStack, suppress
from functools import partial

from campaign import checks, faults
from campaign.world import OLD_RELEASE
from tests.support.machines import Result

MET = "  that try met: "
_MOST_FAULTY_TRIES = 5
_PATIENCE_SECONDS = 30
_FEWEST_CLEAN_TRIES = 8
_TRIES_BEFORE_LOOKING = 3
_COMMAND_SECONDS = 150


class StuckError(Exception):
    """A command goes on failing, though its faults are over."""


class User:
    def __init__(self, world, pm, tally):
        self.world, self.pm, self._tally = world, pm, tally
        # Kinds of fault to use before any that the seed chooses.
        self.due = []

    def insist(self, story, command, *words, accept=(), until=None):
        """Return the JSON of the first answer.

        That is a success which satisfies `until`, or a failure whose code or hint is in `accept`.
        """

        def is_answer(reply):
            if error := reply.get("error"):
                return error["code"] in accept or error.get("hint") in accept
            return (until or _is_whole)(reply)

        for _ in range(story.rng.randint(1, _MOST_FAULTY_TRIES)):
            aimed = faults.choose(story, command, self.due)
            if answer := self._try(story, command, words, is_answer, aimed):
                return answer
        give_up_at, tries = time.monotonic() + _PATIENCE_SECONDS, 0
        while tries < _FEWEST_CLEAN_TRIES or time.monotonic() < give_up_at:
            if answer := self._try(story, command, words, is_answer, []):
                return answer
            tries += 1
            if tries == _TRIES_BEFORE_LOOKING:
                self.repair(story, self.run(story, "status").stdout)
            time.sleep(min(0.05 * 2**tries, 4))
        raise StuckError(f"{command} still fails after {tries} tries with no fault aimed at it")

    def release_for(self, story):
        is_possible = story.suits_release_0_1 and not story.node.is_login_node
        return OLD_RELEASE if self.pm.is_downgraded and is_possible else self.pm.release

    def run(self, story, command, *words, release=None, stdout=subprocess.PIPE):
        """Give a command once. Its output is checked, and kept in the story's transcript."""
        if self.world.is_interrupted:
            raise StuckError("the campaign was interrupted")
        release = release or self.release_for(story)
        argv = [self.world.releases[release], command, "--json", "-n", story.node.name, *words]
        process = self.pm.start(*argv, cwd=self.pm.project, stdout=stdout)
        self.pm.started.remove(process)
        try:
            outputs = process.communicate(timeout=_COMMAND_SECONDS)
        except subprocess.TimeoutExpired:
            for machine in (self.pm, story.node):
                story.note(f"the processes of {machine.name}: {machine.command_lines()}")
            process.kill()
            story.note(f"it had said: {process.communicate()}")
            raise StuckError(f"{command} hung for {_COMMAND_SECONDS} s") from None
        texts = ((output or b"").decode(errors="replace") for output in outputs)
        result = Result(argv, process.returncode, *texts)
        said = " ".join((result.stdout + result.stderr).split())
        typed = " ".join(map(str, [command, *words[:1]]))
        story.note(f"{typed} ({release}) -> {result.returncode}: {said:.2500}")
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

    def _try(self, story, command, words, is_answer, aimed):
        with ExitStack() as armed:
            for fault in aimed:
                armed.enter_context(fault.armed())
            armed.push(partial(_note_if_stuck, story, aimed))
            broken = [fault.stdout for fault in aimed if fault.stdout is not None]
            result = self.run(story, command, *words, stdout=(*broken, subprocess.PIPE)[0])
            for fault in aimed:
                fault.command_has_ended(result)
        reply = _reply_in(result, command)
        answer = reply if reply and is_answer(reply) else None
        for fault in (fault for fault in aimed if fault.fired):
            story.note(f"{MET}{fault}")
            self._tally.count_fault(fault.kind, felt=not answer)
            if fault.kind in self.due:
                self.due.remove(fault.kind)
        if reply and not answer:
            self._follow_hint(story, reply, result.stdout)
        return answer

    def _follow_hint(self, story, reply, said):
        self.repair(story, said)
        error = reply.get("error", {})
        # A story's files are named after it, and nobody else writes to the PM's checkout.
        if "CHECKOUT_IN_THE_WAY" in said and ("half written" in said or "move them away" in said):
            for path in self.pm.project.glob(f"{story.token}*"):
                if path.name in said and self.pm.git(self.pm.project, "ls-files", "-o", path):
                    story.note(f"the user deletes {path}")
                    path.unlink()
        if error.get("hint") == "Upgrade orca-fleet.":
            self.pm.is_downgraded = False
        if error.get("code") == "PATCH_UNFINISHED":
            self.run(story, "rollback", error["hint"].split("`")[1].split()[-1])


def _note_if_stuck(story, aimed, error_type, *_):
    if error_type:
        story.note(f"aimed at that try: {', '.join(map(str, aimed))}")


def _reply_in(result, command):
    with suppress(ValueError):
        if command == "events" and result.returncode == 0:
            return {"events": [json.loads(line) for line in result.stdout.splitlines()]}
        reply = json.loads(result.stdout)
        # One event is what a killed `events` may have printed.
        return None if "cursor" in reply else reply
    return None


def _is_whole(answer):
    """Return False if a stop left survivors, or a cleanup never reached the node."""
    return not answer.get("survivors") and answer.get("state") != "dropped"
