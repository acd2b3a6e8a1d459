"""Reading a fleet's events in tests."""

import json
import threading

from tests.support.waiting import wait_until


def events(pm, *words, **options):
    """What `orca-ctl events --json` prints."""
    return list(map(json.loads, pm.ctl("events", "--json", *words, **options).stdout.splitlines()))


def kinds(found, session):
    return [event["kind"] for event in found if event["session"] == session]


def journal_of(node):
    return node.home / f".local/state/orca/hosts/{node.name}/events/journal.ndjson"


def written(node):
    """The events in a node's journal. Unlike a reader, this finds no change by itself."""
    path = journal_of(node)
    lines = map(json.loads, path.read_bytes().split(b"\n")[1:-1] if path.exists() else [])
    return [{"session": None, **line["event"]} for line in lines if "event" in line]


def await_written(node, session, *expected):
    """Wait until the node has written this many events of a session, and check their kinds."""
    wait_until(lambda: len(kinds(written(node), session)) >= len(expected), expected)
    assert kinds(written(node), session) == list(expected)


class Follower:
    """A running `orca-ctl events --follow --json`. `seen` grows as it prints."""

    def __init__(self, pm, *words):
        self.process = pm.start("orca-ctl", "events", "--follow", "--json", *words)
        self.seen = []
        threading.Thread(target=self._read, daemon=True).start()

    def awaits(self, kind, session=None, node=None, count=1):
        def found():
            matching = [
                event
                for event in self.seen
                if (event["kind"], event["session"]) == (kind, session)
                and node in (None, event["node"])
            ]
            return matching[count - 1 :]

        try:
            return wait_until(found, f"{kind} of {session or node}")[0]
        except AssertionError as error:
            raise AssertionError(f"{error}, but saw {self.seen}") from None

    def _read(self):
        for line in self.process.stdout:
            self.seen.append(json.loads(line))
