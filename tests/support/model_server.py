"""A scripted model on a loopback port, speaking the Messages, Responses and Gemini APIs.

    with ModelServer() as server:
        script = server.script("fix the parser", Shell("make test"), Say("Fixed."))
        ...start an agent whose task holds "fix the parser"...
        script.wait_until_played()

A conversation follows the first script whose marker is in what its user said, one step a request.
"""

import json
import threading
import uuid
from collections import deque
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler

from tests.support import gemini_api
from tests.support.loopback_server import LoopbackServer
from tests.support.model_steps import Call, Refuse, Say, Shell

__all__ = ["Call", "ModelRequest", "ModelServer", "Refuse", "Say", "Script", "Shell"]

_WAIT_SECONDS = 90
# What the agents that speak the Messages API call their shell tool.
_SHELL_TOOLS = ("Bash", "bash", "run_shell_command")


@dataclass
class ModelRequest:
    api: str
    key: str
    body: dict

    @property
    def model(self) -> str:
        return self.body["model"]

    @property
    def prompts(self) -> list[str]:
        """Each piece of text that came from the user's side, oldest first."""
        said = [item["content"] for item in self._items if item.get("role") == "user"]
        return [text for content in said for text in _texts(content)]

    @property
    def text(self) -> str:
        return "\n".join(self.prompts)

    @property
    def tool_results(self) -> list[str]:
        blocks = [
            b for i in self._items if isinstance(i.get("content"), list) for b in i["content"]
        ]
        results = [b.get("content", "") for b in blocks if b["type"] == "tool_result"]
        results += [i["output"] for i in self._items if i.get("type", "").endswith("call_output")]
        return ["\n".join(_texts(result)) for result in results]

    @property
    def is_aside(self) -> bool:
        """A request beside the conversation, as for its title."""
        wants_json = "format" in (self.body.get("text") or {})
        return wants_json or (self.api == "messages" and not self.body.get("tools"))

    @property
    def _items(self) -> list[dict]:
        return self.body["messages" if self.api == "messages" else "input"]


def _texts(content) -> list[str]:
    if isinstance(content, str):
        return [content]
    return [block["text"] for block in content if "text" in block]


class Script:
    """The steps of one conversation. A step may be a list of calls, or a function of a request."""

    def __init__(self, marker: str, steps):
        self.marker = marker
        self.requests: list[ModelRequest] = []
        self._steps = deque(steps)
        self._changed = threading.Condition()
        self._hold: threading.Event | None = None

    def hold_until(self, event: threading.Event) -> None:
        """Answer nothing until then, so that the agent stays at work."""
        self._hold = event

    def add(self, *steps) -> None:
        with self._changed:
            self._steps.extend(steps)

    def wait_until_played(self, timeout: float = _WAIT_SECONDS) -> ModelRequest:
        """Return the request that the last step answered."""
        with self._changed:
            played = self._changed.wait_for(lambda: self.requests and not self._steps, timeout)
            assert played, f"after {len(self.requests)} requests, these are left: {self._steps}"
            return self.requests[-1]

    def next_step(self, request: ModelRequest):
        if self._hold:
            self._hold.wait()
        with self._changed:
            self.requests.append(request)
            self._changed.notify_all()
            while self._steps and getattr(self._steps[0], "until", None):
                if not self._steps[0].until.is_set():
                    return self._steps[0]
                self._steps.popleft()
            step = self._steps.popleft() if self._steps else Say("The script has ended.")
        return step(request) if callable(step) else step


class ModelServer(LoopbackServer):
    def __init__(self):
        super().__init__(_Handler)
        self.requests: list[ModelRequest] = []
        # What each answer reports: tokens of input, cache read, cache write and output.
        self.tokens = (1, 0, 0, 1)
        # Added to each answer, as a provider does to tell of its quota windows.
        self.headers: dict = {}
        # What it was asked for as a proxy, or at a path that it does not serve.
        self.refused: list[str] = []
        self._scripts: list[Script] = []

    @property
    def offline_environment(self) -> dict[str, str]:
        """Makes this server the agents' proxy, which refuses: they can then reach no other host."""
        proxies = dict.fromkeys(["HTTPS_PROXY", "HTTP_PROXY"], self.url)
        return {**proxies, "NO_PROXY": "127.0.0.1", "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1"}

    def script(self, marker: str, *steps) -> Script:
        self._scripts.append(Script(marker, steps))
        return self._scripts[-1]

    def answer(self, request: ModelRequest):
        self.requests.append(request)
        if request.is_aside:
            return Say('{"title": "Scripted"}')
        for script in self._scripts:
            if script.marker in request.text:
                return script.next_step(request)
        return Say("No script has a marker for this conversation.")

    def handle_error(self, request, client_address):
        """Agents that are stopped or interrupted hang up in mid-answer."""


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        if request := gemini_api.GeminiRequest.parse(self.path, self.headers, body):
            step = self.server.answer(request)
            return self._reply(*gemini_api.reply(request, step, self.server.tokens))
        api = self.path.partition("?")[0].rpartition("/")[2]
        if api not in _STREAMS or not self.path.startswith("/"):
            return self.do_GET()
        bearer = self.headers.get("Authorization", "").removeprefix("Bearer ")
        key = " ".join(filter(None, dict.fromkeys([bearer, self.headers.get("X-Api-Key")])))
        request = ModelRequest(api, key, json.loads(body))
        step = self.server.answer(request)
        if isinstance(step, Refuse):
            return self._refuse(step)
        steps = step if isinstance(step, list) else [step]
        events = _joined([_STREAMS[api](request, one, self.server.tokens) for one in steps])
        stream = "".join(f"event: {e['type']}\ndata: {json.dumps(e)}\n\n" for e in events)
        return self._reply(
            200, stream, {"Content-Type": "text/event-stream", **self.server.headers}
        )

    def do_GET(self):
        self.server.refused.append(self.path)
        self._refuse(Refuse(404))

    do_HEAD = do_CONNECT = do_GET

    def _refuse(self, step: Refuse):
        kind = {401: "authentication_error", 429: "rate_limit_error"}.get(step.status, "api_error")
        error = {"type": "error", "error": {"type": kind, "message": step.message, **step.fields}}
        headers = {"Content-Type": "application/json", **step.headers}
        self._reply(step.status, json.dumps(error), headers)

    def _reply(self, status: int, text: str, headers: dict):
        self.send_response(status)
        for name, value in {**headers, "Content-Length": len(text)}.items():
            self.send_header(name, str(value))
        self.end_headers()
        self.wfile.write(text.encode())

    def log_message(self, *_):
        pass


def _joined(streams: list[list[dict]]) -> list[dict]:
    """One answer with the content of all these, as when the model calls tools side by side."""
    content = [
        event | {"index": index} if "index" in event else event
        for index, stream in enumerate(streams)
        for event in stream
        if event["type"].startswith(("content_block", "response.output_item"))
    ]
    start, *rest = streams[0]
    return [start, *content, *(event for event in rest if event not in content)]


def _new_id(prefix: str) -> str:
    return f"{prefix}_{uuid.uuid4().hex}"


def _messages_stream(request: ModelRequest, step, tokens) -> list[dict]:
    if isinstance(step, Shell):
        offered = [tool.get("name") for tool in request.body["tools"]]
        name = next((name for name in _SHELL_TOOLS if name in offered), _SHELL_TOOLS[0])
        step = Call(name, {"command": step.command})
    if isinstance(step, Say):
        block, reason = {"type": "text", "text": ""}, "end_turn"
        delta = {"type": "text_delta", "text": step.text}
    else:
        block = {"type": "tool_use", "id": _new_id("toolu"), "name": step.name, "input": {}}
        delta = {"type": "input_json_delta", "partial_json": json.dumps(step.arguments)}
        reason = "tool_use"
    fresh, read, written, output = tokens
    usage = {"input_tokens": fresh, "output_tokens": output}
    usage |= {"cache_read_input_tokens": read, "cache_creation_input_tokens": written}
    message = {"id": _new_id("msg"), "type": "message", "role": "assistant", "content": []}
    return [
        {"type": "message_start", "message": {**message, "model": request.model, "usage": usage}},
        {"type": "content_block_start", "index": 0, "content_block": block},
        {"type": "content_block_delta", "index": 0, "delta": delta},
        {"type": "content_block_stop", "index": 0},
        {"type": "message_delta", "delta": {"stop_reason": reason}, "usage": usage},
        {"type": "message_stop"},
    ]


def _responses_stream(request: ModelRequest, step, tokens) -> list[dict]:
    if isinstance(step, Shell):
        step = Call("exec_command", {"cmd": step.command, "login": False})
    if isinstance(step, Say):
        content = [{"type": "output_text", "text": step.text}]
        item = {"type": "message", "role": "assistant", "id": _new_id("msg"), "content": content}
    else:
        namespace, _, name = step.name.rpartition("__")
        item = {"type": "function_call", "call_id": _new_id("call"), "name": name}
        item |= {"arguments": json.dumps(step.arguments), "namespace": namespace or None}
    fresh, read, written, output = tokens
    usage = {"input_tokens": fresh + read + written, "output_tokens": output}
    usage["input_tokens_details"] = {"cached_tokens": read, "cache_write_tokens": written}
    usage["total_tokens"] = sum(tokens)
    response = {"id": _new_id("resp")}
    return [
        {"type": "response.created", "response": response},
        {"type": "response.output_item.done", "item": item},
        {"type": "response.completed", "response": {**response, "usage": usage}},
    ]


_STREAMS = {"messages": _messages_stream, "responses": _responses_stream}
