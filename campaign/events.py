"""A node's events as one reader has had them, and whether any is missing or doubled."""

import json
import subprocess

from node_agent.protocol.events import timestamp

_ENDINGS = {"done", "verified", "failed", "stopped", "needs_you", "cleaned_up"}
_NEVER_TWICE_RUNNING = {"started", "stopped", "cleaned_up"}


class Follower:
    """One `events --follow` over all nodes, which has to outlast their servers and reboots."""

    def __init__(self, world):
        self._output = world.root / "followed.ndjson"
        pm, program = world.sandbox.pm, world.releases["current"]
        (pm.directory / "orders").mkdir()
        with open(self._output, "wb") as output:
            self._process = pm.start(
                program, "events", "--follow", "--json", stdout=output, stderr=subprocess.DEVNULL
            )

    def events_of(self, node):
        assert self._process.poll() is None, "`events --follow` has ended"
        whole_lines = self._output.read_text().split("\n")[:-1]
        return [event for event in map(json.loads, whole_lines) if event["node"] == node.name]


def none_doubled(story, events):
    """No event comes again, and no job starts or stops twice running. A sweep may be retried."""
    seen, last_kinds, doubled = set(), {}, []
    for event in (event for event in _after_last_gap(events) if event["job_id"]):
        job_id, kind = event["job_id"], event["kind"]
        is_repeated = kind in _NEVER_TWICE_RUNNING and last_kinds.get(job_id) == kind
        if is_repeated or (job_id, kind, event["time"]) in seen:
            doubled.append((job_id, kind))
        seen.add((job_id, kind, event["time"]))
        last_kinds[job_id] = kind
    story.expect("events", not doubled, f"these events came twice: {doubled}")


def missing(events, ended_story):
    """Return the story's jobs that ran, and of whose end neither an event nor a gap tells."""
    since = timestamp(ended_story.began)
    if any(event["kind"] == "gap" and event["time"] >= since for event in events):
        return []
    told = {event["job_id"] for event in events if event["kind"] in _ENDINGS}
    ran = [job_id for diary in ended_story.diaries.values() for job_id in diary.told("started")]
    return [job_id for job_id in ran if job_id not in told]


def _after_last_gap(events):
    """A journal that is made anew tells the present state again."""
    gaps = [at for at, event in enumerate(events) if event["kind"] == "gap"]
    return events[max(gaps, default=0) :]
