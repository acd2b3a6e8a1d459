"""Gemini's protocol, for the scripted model: POST /v1beta/models/MODEL:METHOD."""

import json
import re
import uuid

from tests.support.model_steps import Call, Refuse, Say, Shell

_PATH = r"/v1\w*/models/([^:/]+):(\w+)"
_STATUSES = {
    400: "INVALID_ARGUMENT",
    401: "UNAUTHENTICATED",
    403: "PERMISSION_DENIED",
    429: "RESOURCE_EXHAUSTED",
}
# Every field that Gemini CLI's questions beside the conversation want, as for choosing a model.
_ASIDE = {
    "complexity_reasoning": "",
    "complexity_score": 1,
    "reasoning": "",
    "next_speaker": "user",
}


class GeminiRequest:
    """It has the attributes of a `ModelRequest`."""

    api = "gemini"

    def __init__(self, model: str, method: str, key: str, body: dict):
        self.model, self.method, self.key, self.body = model, method, key, body

    @classmethod
    def parse(cls, path: str, headers, body: bytes):
        """Return the request, or None if `path` is not one of this protocol's."""
        found = re.match(_PATH, path)
        return found and cls(*found.groups(), headers.get("X-Goog-Api-Key", ""), json.loads(body))

    @property
    def prompts(self) -> list[str]:
        return [part["text"] for part in self._users_parts if "text" in part]

    @property
    def text(self) -> str:
        return "\n".join(self.prompts)

    @property
    def tool_results(self) -> list[str]:
        results = [p["functionResponse"] for p in self._users_parts if "functionResponse" in p]
        return ["\n".join(map(str, result["response"].values())) for result in results]

    @property
    def is_aside(self) -> bool:
        return self.method != "streamGenerateContent"

    @property
    def _users_parts(self) -> list[dict]:
        said = [content for content in self.body["contents"] if content.get("role") == "user"]
        return [part for content in said for part in content["parts"]]


def reply(request: GeminiRequest, step, tokens) -> tuple[int, str, dict]:
    """Return the status, body and headers that play `step`."""
    as_json = {"Content-Type": "application/json"}
    if isinstance(step, Refuse):
        status = _STATUSES.get(step.status, "INTERNAL")
        error = {"code": step.status, "message": step.message, "status": status, **step.fields}
        return step.status, json.dumps({"error": error}), as_json | step.headers
    if request.method == "countTokens":
        return 200, json.dumps({"totalTokens": 1}), as_json
    if request.is_aside:
        return 200, json.dumps(_response(request, [Say(json.dumps(_ASIDE))], tokens)), as_json
    response = _response(request, step if isinstance(step, list) else [step], tokens)
    return 200, f"data: {json.dumps(response)}\n\n", {"Content-Type": "text/event-stream"}


def _response(request: GeminiRequest, steps, tokens) -> dict:
    fresh, read, written, output = tokens
    content = {"role": "model", "parts": [_part(step) for step in steps]}
    return {
        "responseId": uuid.uuid4().hex,
        "modelVersion": request.model,
        "candidates": [{"content": content, "finishReason": "STOP", "index": 0}],
        # The protocol has no count of what was written to the cache.
        "usageMetadata": {
            "promptTokenCount": fresh + read + written,
            "cachedContentTokenCount": read,
            "candidatesTokenCount": output,
            "totalTokenCount": sum(tokens),
        },
    }


def _part(step) -> dict:
    if isinstance(step, Shell):
        step = Call("run_shell_command", {"command": step.command})
    if isinstance(step, Say):
        return {"text": step.text}
    return {"functionCall": {"name": step.name, "args": step.arguments}}
