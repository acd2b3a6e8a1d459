"""A worker's conversation, a page at a time, and its final message."""

import os
import re
from collections.abc import Iterator

from node_agent.jobs.registry import Job
from node_agent.protocol.errors import USAGE, OrcaError
from node_agent.protocol.frames import NodeSettings
from node_agent.protocol.review import NO_TRANSCRIPT, ReadTranscript, Transcript, TranscriptEntry
from node_agent.system.store.text import printable
from node_agent.workers.agents.history import lines
from node_agent.workers.agents.key_mask import KeyMask
from node_agent.workers.review import sources
from node_agent.workers.review.sources import TranscriptFile

_TOOL_CHARACTERS = 2000
# What an entry adds to a page besides its text, so that a page of empty ones is bounded too.
_ENTRY_OVERHEAD = 100


def read(job: Job, request: ReadTranscript, settings: NodeSettings) -> Transcript:
    jobs = sources.lineage(job)
    found = sources.transcripts_of(jobs)
    if not found:
        raise _no_transcript(job, sources.why_none(job))
    if not any(os.path.exists(source.path) for source in found):
        raise _no_transcript(job, f"{found[-1].path} does not exist")
    mask = KeyMask.for_jobs(jobs, settings)
    if request.last:
        return Transcript(session=job.session, entries=[_fit(_final_message(job, found), mask)])
    page, size = Transcript(session=job.session, entries=[]), 0
    for entries, cursor in _from_cursor(found, request.cursor):
        if size >= request.page_characters:
            page.next_cursor = cursor
            break
        fitted = [_fit(entry, mask) for entry in entries]
        page.entries += fitted
        size += sum(len(entry.text) + _ENTRY_OVERHEAD for entry in fitted)
    return page


def _from_cursor(
    found: list[TranscriptFile], cursor: str | None
) -> Iterator[tuple[list[TranscriptEntry], str]]:
    """Yield the entries of each line that has some, with the cursor that leads to that line."""
    place = re.fullmatch(r"([0-9]{1,6}):([0-9]{1,15})", cursor or "0:0")
    if place is None or int(place[1]) >= len(found):
        raise USAGE("the cursor is not one of this transcript's", "Give a page's next_cursor.")
    first, start = int(place[1]), int(place[2])
    for index, source in enumerate(found[first:], first):
        if os.path.exists(source.path):
            for line, end in lines.forwards(source.path, start):
                if entries := source.history.entries_in(line):
                    yield entries, f"{index}:{start}"
                start = end
        else:
            yield [TranscriptEntry("notice", f"{source.path} does not exist")], f"{index}:0"
        start = 0


def _final_message(job: Job, found: list[TranscriptFile]) -> TranscriptEntry:
    for source in reversed(found):
        for line in lines.backwards(source.path) if os.path.exists(source.path) else ():
            for entry in reversed(source.history.entries_in(line)):
                if entry.kind in ("agent", "error"):
                    return entry
    raise NO_TRANSCRIPT(
        f"{job.session} has not written a message yet",
        f"See what it has done with: orca-ctl transcript {job.session}",
    )


def _fit(entry: TranscriptEntry, mask: KeyMask) -> TranscriptEntry:
    # Keys are hidden last but for the cut: removing an escape code may join the halves of one,
    # and half of a key would not be recognised.
    text = mask.hide(printable(entry.text))
    if entry.kind in ("tool_call", "tool_result") and len(text) > _TOOL_CHARACTERS:
        text = f"{text[:_TOOL_CHARACTERS]}… ({len(text) - _TOOL_CHARACTERS:,} more characters)"
    labels = (label and printable(label)[:200] for label in (entry.at, entry.tool, entry.call_id))
    return TranscriptEntry(entry.kind, text, *labels)


def _no_transcript(job: Job, why: str) -> OrcaError:
    return NO_TRANSCRIPT(
        f"{job.session} has no transcript: {why}",
        f"Its terminal's output is in: orca-ctl logs {job.session}",
    )
