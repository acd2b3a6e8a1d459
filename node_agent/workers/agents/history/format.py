"""What a backend's driver supplies so that its agent's record can be read back."""

import json
from abc import ABC, abstractmethod
from collections import OrderedDict

from msgspec import Struct, field

from node_agent.jobs.registry import Job
from node_agent.protocol.review import QuotaWindow, Tokens, TranscriptEntry
from node_agent.workers.agents.history import lines
from node_agent.workers.agents.history.lines import Record

# The arguments that say best what a tool was asked to do, in order of preference.
_SUBJECTS = (
    "command",
    "cmd",
    "pattern",
    "file_path",
    "filePath",
    "url",
    "query",
    "description",
    "plan",
)
# Far more than can lie between two lines about one response.
_REMEMBERED_RESPONSES = 10_000


class ConversationUsage(Struct):
    """What one conversation has used, with its subagents."""

    tokens: Tokens = field(default_factory=Tokens)
    models: set[str] = set()
    cost_usd: float | None = None
    quota_windows: list[QuotaWindow] = []
    note: str | None = None


class HistoryFormat(ABC):
    """How one agent writes its transcript."""

    @abstractmethod
    def entries(self, record: Record) -> list[TranscriptEntry]:
        """Return the steps in one line's record. It may raise any of `lines.UNKNOWN_SHAPE`."""

    @abstractmethod
    def usage(self, transcript: str, job: Job) -> ConversationUsage:
        """Add up a conversation. `job` is the latest one that took part in it."""

    def entries_in(self, line: bytes | None) -> list[TranscriptEntry]:
        """Return the steps in a line as `lines` yields it, or none if it is not understood."""
        if line is None:
            limit = lines.MAX_LINE_BYTES >> 20
            return [TranscriptEntry("notice", f"a record of more than {limit} MiB is left out")]
        try:
            record = lines.decode(line)
            found = self.entries(record) if record else []
        except lines.UNKNOWN_SHAPE:
            return []
        return [entry for entry in found if _holds_only_text(entry)]


class Responses:
    """Counts each response of the model once, however many lines repeat its usage."""

    def __init__(self) -> None:
        self.tokens = Tokens()
        self.models: set[str] = set()
        self._recent: OrderedDict[str, Tokens] = OrderedDict()

    def count(self, response_id: str, model: str | None, tokens: Tokens) -> None:
        """Count a response. Of several figures for one response, the largest stands."""
        earlier = self._recent.get(response_id, Tokens())
        pairs = [
            (getattr(earlier, name), getattr(tokens, name)) for name in Tokens.__struct_fields__
        ]
        self.tokens += Tokens(*(max(new - old, 0) for old, new in pairs))
        self._recent[response_id] = Tokens(*map(max, pairs))
        if len(self._recent) > _REMEMBERED_RESPONSES:
            self._recent.popitem(last=False)
        if model and tokens != Tokens():
            self.models.add(str(model))


def tokens_in(usage: Record, *names: str) -> Tokens:
    """Read the counts that an agent calls `names`, in the order of the fields of `Tokens`."""
    return Tokens(*(int(usage.get(name) or 0) for name in names))


def describe_arguments(arguments: object) -> str:
    """Return the argument that says what a tool call is about, or else all of them as JSON."""
    if isinstance(arguments, str):
        return arguments
    if isinstance(arguments, dict):
        for name in _SUBJECTS:
            if isinstance(subject := arguments.get(name), str):
                return subject
    return json.dumps(arguments, ensure_ascii=False)


def text_of(content: str | list[Record]) -> str:
    """Join the text in a message's content, which is a string or a list of blocks."""
    if isinstance(content, str):
        return content
    return "\n".join(block["text"] for block in content if "text" in block)


def _holds_only_text(entry: TranscriptEntry) -> bool:
    optional = (entry.at, entry.tool, entry.call_id)
    return isinstance(entry.text, str) and all(isinstance(part, str | None) for part in optional)
