"""Transcripts that are long, damaged or shared with subagents."""

import json

from node_agent.jobs.registry import Job
from node_agent.protocol.review import Tokens
from node_agent.workers.agents.backends import claude_history, codex_history
from node_agent.workers.agents.history import lines
from tests.support.capped import MEMORY_CAP, capped_ctl
from tests.support.workers import Site

AT = "2026-01-01T10:00:00.000Z"


def as_lines(*records):
    return "".join(json.dumps(record) + "\n" for record in records)


def reply(number, text, at=AT):
    usage = {"input_tokens": 3, "output_tokens": 2}
    content = [{"type": "text", "text": text}]
    message = {"id": f"msg_{number}", "model": "m", "content": content, "usage": usage}
    return {"type": "assistant", "timestamp": at, "message": message}


def test_a_transcript_larger_than_memory_is_read_whole(pm, local, local_client, project):
    local.add_program("claude", "exit 0")
    site = Site(pm, local, project)
    site.call(local_client, "fix", backend="claude-code", command=None)
    local_client.wait("fix")
    transcript, replies = pm.home / "transcript.jsonl", MEMORY_CAP // 50_000
    with transcript.open("w") as file:
        for number in range(replies):
            file.write(as_lines(reply(number, "x" * 50_000)))
        file.write('{"type": "assistant", "usage" damaged\n[]\n{"type": "user"}\n')
        file.write(as_lines(reply("last", "The end. \ud83d")))
        file.write(as_lines({"type": "api-request-blob", "text": "y" * lines.MAX_LINE_BYTES}))
        file.write(as_lines(reply("unfinished", "Still being written"))[:-1])
    state = site.jobs()[0] / "agent.json"
    state.write_text(json.dumps(json.loads(state.read_text()) | {"transcript": str(transcript)}))

    assert capped_ctl(pm, "transcript", "-n", "local", "fix", "--last").stdout == "The end.\n"
    used = capped_ctl(pm, "usage", "-n", "local", "--json").json
    assert Tokens(**used["tokens"]) == Tokens(3 * (replies + 1), 0, 0, 2 * (replies + 1))
    entries = capped_ctl(pm, "transcript", "-n", "local", "fix", "--json").json["entries"]
    assert [entry["kind"] for entry in entries] == ["agent"] * (replies + 1) + ["notice"]
    transcript.unlink()
    assert "does not exist" in pm.ctl("transcript", "-n", "local", "fix", code=1).stderr


def test_lines_are_the_same_from_either_end(tmp_path):
    written = [b"\n", b"a" * 65535 + b"\n", b"b\n", b"c" * 200_000 + b"\n"]
    for count in range(len(written) + 1):
        (path := tmp_path / "lines").write_bytes(b"".join(written[:count]) + b"unfinished")
        assert [line for line, _ in lines.forwards(str(path))] == written[:count]
        assert list(lines.backwards(str(path)))[::-1] == written[:count]


def test_claude_codes_total_at_exit_is_added_only_to_what_came_after_it(tmp_path):
    later = AT.replace("10:", "11:")
    total = {"modelUsage": {"m": {"inputTokens": 100, "outputTokens": 50}}, "totalCostUSD": 1.5}
    exited = {"type": "cost-state", **total}
    blocks = [reply(2, "a block", later)] * 3
    (tmp_path / "c.jsonl").write_text(as_lines(reply(1, "before"), exited, exited, *blocks))
    (subagents := tmp_path / "c/subagents").mkdir(parents=True)
    (subagents / "agent-1.jsonl").write_text(as_lines(reply(3, "old"), reply(4, "new", later)))

    used = claude_history.ClaudeHistory().usage(str(tmp_path / "c.jsonl"), Job(str(tmp_path)))

    assert (used.tokens, used.cost_usd) == (Tokens(106, 0, 0, 54), 1.5)


def test_codexs_subagents_are_counted_and_other_conversations_are_not(tmp_path):
    def rollout(day, name, **meta):
        usage = {"response_id": name, "model": "m", "usage": {"input_tokens": 10}}
        path = tmp_path / f"sessions/2026/01/{day}/rollout-{name}.jsonl"
        path.parent.mkdir(parents=True, exist_ok=True)
        start = {"type": "session_meta", "payload": {"id": name, **meta}}
        path.write_text(as_lines(start, {"type": "token_usage_record", "payload": usage}))
        return str(path)

    root = rollout("01", "root", session_id="root")
    rollout("02", "child", session_id="root", parent_thread_id="root")
    rollout("02", "other", session_id="elsewhere", parent_thread_id="elsewhere")

    assert codex_history.CodexHistory().usage(root, Job(str(tmp_path))).tokens == Tokens(input=20)
