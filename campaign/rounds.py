"""Rounds: every controller's user plays two stories at the same time as the others, then checks."""

import random
import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial

from campaign import checks, events, stories
from campaign.bystanders import Bystander
from campaign.stories.base import Story
from campaign.user import MET, StuckError, User
from campaign.world import World

_STORIES_A_ROUND = 2
_CHANCE_OF_ENDING_LATER = 0.35
# A name comes round again once its story has surely ended.
_NAMES = 3
# A silence takes a minute, so the short form has none.
_ROUNDS_BETWEEN_SILENCES = 40


def play(seed, tally, is_enough, breakage=None, first_round=1, report=print):
    """Play until `is_enough()`. A world in which a check has failed is replaced by a new one."""
    number = first_round
    weights = dict.fromkeys(breakage.stories, 1) if breakage else stories.WEIGHTS
    while not is_enough():
        known = len(tally.violations)
        world = World(breakage and breakage.apply)
        try:
            game = _Game(world, seed, tally, weights)
            while len(tally.violations) == known and not is_enough():
                game.play_round(number)
                report(f"round {number}: {tally.fired.total()} faults so far")
                number += 1
            if len(tally.violations) == known:
                game.play_round(number, new_stories=0)
            if found := tally.violations[known:]:
                report(game.account_of(found))
        finally:
            world.close()
    return world.nodes[0].disk.description


class _Game:
    def __init__(self, world, seed, tally, weights):
        self._world, self._seed, self._tally, self._weights = world, seed, tally, weights
        self._users = [User(world, pm, tally) for pm in world.pms]
        self._open, self._played = [], []
        self._follower = events.Follower(world)
        for index, kind in enumerate(tally.unfired()):
            self._users[index % len(self._users)].due.append(kind)

    def play_round(self, number, new_stories=_STORIES_A_ROUND):
        began = time.time()
        rng = random.Random(f"{self._seed} {number}")
        for pm in self._world.pms:
            pm.is_downgraded &= rng.random() < 0.5
        if number % _ROUNDS_BETWEEN_SILENCES == 0:
            for user in self._users:
                user.due.append("link silent")
        new = [self._story(u, number, n, rng) for u in self._users for n in range(new_stories)]
        earlier, self._played = self._open, [*self._open, *new]
        bystanders = {node: self._bystanders(node, rng) for node in self._world.nodes}
        with ThreadPoolExecutor(len(self._users)) as pool:
            try:
                list(pool.map(lambda user: _take_turn(user, earlier, new), self._users))
            except BaseException:
                self._world.interrupt()
                raise
        self._open = [story for story in new if story.is_open]
        for story in (story for story in self._played if story.transcript):
            story.check()
        for node, present in bystanders.items():
            self._inspect(node, present, began, rng)
        self._tally.rounds += 1

    def account_of(self, violations):
        distinct = dict.fromkeys((check, problem) for check, problem, _ in violations)
        lines = [f"FAILED {checks.CHECKS[check]}: {problem}" for check, problem in distinct]
        failed = dict.fromkeys(story for *_, story in violations)
        # An inspection names the sessions that it finds fault with.
        failed |= {s: None for s in self._played if s.session and s.session in " ".join(lines)}
        nodes = {story.node for story in failed}
        for story in dict.fromkeys([*failed, *(s for s in self._played if s.node in nodes)]):
            # The others' faults may have struck this story's processes and files.
            told = [line for line in story.transcript if story in failed or MET in line]
            lines += [f"-- {story.token}: {story.session} on {story.node.name}", *told]
        return "\n".join(lines).replace(self._world.key, "[the key]")

    def _story(self, user, number, index, rng):
        kind = rng.choices(list(self._weights), list(self._weights.values()))[0]
        session = f"{user.pm.name}s{number % _NAMES}{index}"
        token = f"{kind.__name__}-{number}-{user.pm.name}-{index}"
        node = rng.choice([n for n in self._world.nodes if kind.suits_slurm or not n.is_login_node])
        return kind(user, node, session, token, random.Random(rng.random()), self._tally)

    def _bystanders(self, node, rng):
        node.tmux_was_killed = False
        sessions = [story.session for story in self._played if story.node is node] or ["nobody"]
        return [Bystander(self._world, node, rng.choice(sessions), tmux) for tmux in (False, True)]

    def _inspect(self, node, bystanders, began, rng):
        user = rng.choice(self._users)
        story = Story(user, node, None, "the inspection", rng, self._tally)
        spawners = [other for other in self._played if other.node is node and other.workers]
        workers = {session for other in spawners for session in other.workers}
        self._played.append(story)
        shown = user.run(story, "status")
        story.expect("recovery", shown.returncode == 0, "status fails")
        checks.workers_are_listed(story, shown.stdout, workers)
        for spawner in spawners:
            spawner.user.run(spawner, "logs", spawner.workers[0])
        checks.no_lease_leaked(story, workers)
        self._inspect_followed_events(story, [s for s in self._played if s in node.ended_stories])
        for machine in [node, *self._world.pms] if node is self._world.nodes[-1] else [node]:
            checks.no_key_or_traceback_left(story, machine, began - 1)
        for bystander in bystanders:
            harms = bystander.harms(node.tmux_was_killed)
            story.expect("bystanders", not harms, "; ".join(harms))
            bystander.leave()

    def _inspect_followed_events(self, inspection, ended):
        followed = partial(self._follower.events_of, inspection.node)
        for story in ended:
            is_told = checks.comes_true(lambda story=story: not events.missing(followed(), story))
            lost = events.missing(followed(), story)
            story.expect("events", is_told, f"the follower was not told of the end of {lost}")
        events.none_doubled(inspection, followed())


def _take_turn(user, earlier, new):
    try:
        for story in (story for story in new if story.user is user):
            story.begin()
            if story.is_open and story.rng.random() >= _CHANCE_OF_ENDING_LATER:
                _end(story)
        for story in (story for story in earlier if story.user is user):
            _end(story)
    except StuckError as error:
        story.expect("recovery", False, error)


def _end(story):
    story.end()
    story.is_open = False
    story.node.ended_stories.append(story)
    story.expect("recovery", True, "")
