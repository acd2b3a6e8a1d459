"""Reading the transcript that our plugin keeps for OpenCode."""

from contextlib import suppress

from node_agent.jobs.registry import Job
from node_agent.protocol.review import Tokens, TranscriptEntry
from node_agent.workers.agents.history import lines
from node_agent.workers.agents.history.format import (
    ConversationUsage,
    HistoryFormat,
    Responses,
    describe_arguments,
)
from node_agent.workers.agents.history.lines import Record
from node_agent.workers.agents.transcript import Accepted, Event

_VERSION = 1


def parse(record: Record, at: float) -> list[Event]:
    """Return the message that a line confirms. The plugin's events tell all the rest."""
    return [Accepted(record["text"], at)] if record["type"] == "user" else []


class OpenCodeHistory(HistoryFormat):
    def entries(self, record: Record) -> list[TranscriptEntry]:
        if record["version"] > _VERSION:
            return [
                TranscriptEntry("notice", "a later release wrote this step: upgrade to read it")
            ]
        kind, at = record["type"], record["timestamp"]
        if kind == "tool_call":
            subject = describe_arguments(record["input"])
            return [TranscriptEntry(kind, subject, at, record["tool"], record["id"])]
        if kind in ("user", "agent", "tool_result", "error", "notice"):
            return [TranscriptEntry(kind, record["text"], at, call_id=record.get("id"))]
        return []

    def usage(self, transcript: str, job: Job) -> ConversationUsage:
        responses, cost = Responses(), 0.0
        for record in lines.records_with(transcript, b'"type":"usage"'):
            with suppress(*lines.UNKNOWN_SHAPE):
                if record["type"] == "usage" and record["version"] == _VERSION:
                    responses.count(record["id"], record.get("model"), _tokens(record["tokens"]))
                    cost += float(record["cost"])
        # It prices a model that its catalogue lacks at nothing.
        return ConversationUsage(responses.tokens, responses.models, cost_usd=cost or None)


def _tokens(counts: Record) -> Tokens:
    cache, output = counts["cache"], counts["output"] + counts["reasoning"]
    return Tokens(*map(int, (counts["input"], cache["read"], cache["write"], output)))
