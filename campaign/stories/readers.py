"""Catching up with a node's events."""

from campaign import events
from campaign.stories.base import Story


class Reader(Story):
    """It goes on from the cursor at which this PM last left the node's journal."""

    suits_slurm = True

    def begin(self):
        had = self.pm.events.setdefault(self.node.name, [])
        ended = list(self.node.ended_stories)
        since = ["--since", had[-1]["cursor"]] if had else []
        had += self.insist("events", *since, until=_reached_the_node)["events"]
        events.none_doubled(self, had)
        for story in ended:
            lost = events.missing(had, story)
            story.expect("events", not lost, f"{self.pm.name} was not told of the end of {lost}")


def _reached_the_node(reply):
    return all(event["kind"] != "node_down" for event in reply["events"])
