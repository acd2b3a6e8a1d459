"""Reading OpenCode's and Gemini CLI's screens, transcripts and settings, on small examples."""

import json
import os

import pytest

from controller import OrcaError
from node_agent.protocol.backends import SPECS
from node_agent.protocol.review import Tokens
from node_agent.protocol.spawn_options import SpawnOptions
from node_agent.workers.agents import backends, colours, menus, screens
from node_agent.workers.agents.backends import own_settings
from node_agent.workers.agents.backends.gemini import chats
from node_agent.workers.agents.backends.gemini import history as gemini_history
from node_agent.workers.agents.backends.gemini import screen as gemini_screen
from node_agent.workers.agents.backends.opencode import providers
from node_agent.workers.agents.backends.opencode import screen as opencode_screen
from node_agent.workers.agents.secrets import Provider

OPENCODE, GEMINI = (backends.for_spec(SPECS[name]) for name in ("opencode", "gemini"))
AT = "2026-01-01T00:00:00.000Z"
PANEL, LIT = "\x1b[48;5;234m", "\x1b[38;2;1;41;3;48;2;250;178;131m"


def write_lines(path, *records):
    path.parent.mkdir(parents=True, exist_ok=True)
    lines = (json.dumps({"timestamp": AT} | record, separators=(",", ":")) for record in records)
    path.write_text("".join(f"{line}\n" for line in lines))
    return str(path)


def steps(backend, path):
    with open(path, "rb") as lines:
        return [(e.kind, e.text) for line in lines for e in backend.history().entries_in(line)]


def beside_panel(*rows):
    """OpenCode's screen, with its panel from column 70 on."""
    panel = [*["LSP"] * (len(rows) - 1), "• OpenCode 1.19.5"]
    widths = (colours.width(colours.rows(row)[0].text) for row in rows)
    padded = (row + " " * (70 - width) for row, width in zip(rows, widths, strict=True))
    return "\n".join(f"{row}\x1b[0m  {text}" for row, text in zip(padded, panel, strict=True))


def test_opencodes_cursor_is_read_from_its_colour():
    shown = opencode_screen.redrawn(
        beside_panel(
            "  ┃  1. Said earlier",
            "",
            f"  ┃{PANEL}  $ echo 日本語",
            f"  ┃{PANEL}   Allow once   Allow always  {LIT} Reject {PANEL}      enter confirm",
            f"  ┃{PANEL}",
        )
    )
    menu = menus.read(shown)
    assert OPENCODE.shows_dialog(shown)
    assert [choice.label for choice in menu.choices] == ["Allow once", "Allow always", "Reject"]
    assert (menu.cursor, menu.prompt) == (2, "$ echo 日本語")


def test_a_message_that_quotes_a_dialog_is_none():
    box = ["  ┃  esc dismiss", "  ┃  Build · a model", "  ╹▀▀▀", "   ctrl+p commands"]
    shown = opencode_screen.redrawn(beside_panel("  ┃  enter confirm", "", *box))
    assert not OPENCODE.shows_dialog(shown)
    assert screens.input_box(shown).strip() == "esc dismiss"

    framed = ["╭───╮", "│ ● 1. Allow once │█", "│ Enter to select │█", "╰───╯"]
    shown = gemini_screen.redrawn("\n".join([*framed, "─" * 30, " >   Type your message"]))
    assert not GEMINI.shows_dialog(shown) and not gemini_screen.has_resumed(shown)
    for visible in (framed, framed[1:], framed[:-1]):
        assert GEMINI.shows_dialog(gemini_screen.redrawn("\n".join(visible)))


def test_no_line_of_a_command_passes_for_one_of_geminis_choices():
    command = ["│ ╭───╮ │", "│ │ ● 1. No │ │", "│ │   2. Allow once │ │", "│ ╰───╯ │"]
    choices = ["│ Allow execution? │", "│ ● 1. Allow once │", "│   2. No (esc) │"]
    menu = menus.read(gemini_screen.redrawn("\n".join(["╭───╮", *command, *choices, "╰───╯"])))
    assert ([choice.label for choice in menu.choices], menu.cursor) == (
        ["Allow once", "No (esc)"],
        0,
    )


def test_geminis_repeated_lines_count_once(tmp_path):
    tokens = {"input": 100, "cached": 30, "output": 5, "thoughts": 2, "tool": 1}
    reply = {"id": "r", "type": "gemini", "content": "Looking.", "tokens": tokens, "model": "pro"}
    call = {"id": "c", "name": "run_shell_command", "args": {"command": "ls"}}
    result = {"functionResponse": {"id": "c", "response": {"output": "a.txt"}}}
    path = write_lines(
        tmp_path / "session-2026-01-01T00-00-abcd1234.jsonl",
        {"sessionId": "abcd1234-ef"},
        {"type": "user", "content": [{"text": "<session_context>\nToday"}]},
        {"type": "user", "content": [{"text": "See @a"}, {"text": "the file's text"}]},
        reply,
        {"$set": {"lastUpdated": AT}},
        reply | {"toolCalls": [call | {"status": "scheduled"}]},
        reply | {"toolCalls": [call | {"status": "success", "result": [result]}]},
        {"type": "user", "content": [result]},
        {"type": "gemini", "content": None},
    )
    write_lines(tmp_path / "abcd1234-ef/subagent.jsonl", reply | {"id": "s", "model": "flash"})

    assert steps(GEMINI, path) == [
        ("user", "See @a"),
        ("agent", "Looking."),
        ("tool_call", "ls"),
        ("tool_result", "a.txt"),
    ]
    used = GEMINI.history().usage(path, None)
    assert (used.tokens, used.models) == (Tokens(142, 60, 0, 14), {"pro", "flash"})


@pytest.mark.parametrize(
    ("message", "kind"),
    [
        ('{"code":400,"message":"API key not valid."}', "auth"),
        ('{"code":500,"message":"see line 429"}', "500"),
        ("fetch failed", "unknown"),
    ],
)
def test_geminis_errors_are_told_apart(message, kind):
    (failed,) = gemini_history.parse({"type": "error", "content": f"[API Error: {message}]"}, 0)
    assert failed.kind == kind


def test_gemini_is_followed_past_a_clear_and_resumed_only_after_a_reply(tmp_path):
    first = write_lines(tmp_path / "session-1.jsonl", {"sessionId": "a"}, {"type": "gemini"})
    second = write_lines(tmp_path / "session-2.jsonl", {"sessionId": "b"}, {"type": "user"})
    os.utime(first, (1, 1))
    assert (chats.after(first).id, chats.after(second)) == ("b", None)
    assert (GEMINI.can_resume(first), GEMINI.can_resume(second)) == (True, False)


def test_opencodes_usage_has_reasoning_and_cost(tmp_path):
    tokens = {"input": 10, "output": 5, "reasoning": 2, "cache": {"read": 3, "write": 4}}
    used = {"version": 1, "type": "usage", "model": "m", "tokens": tokens, "cost": 0.25}
    path = write_lines(tmp_path / "s.jsonl", used | {"id": "a"}, used | {"id": "b"}, {"version": 2})
    total = OPENCODE.history().usage(path, None)
    assert (total.tokens, total.cost_usd) == (Tokens(20, 6, 8, 14), 0.5)
    assert steps(OPENCODE, path) == [
        ("notice", "a later release wrote this step: upgrade to read it")
    ]


@pytest.mark.parametrize(
    ("model", "chosen", "key"),
    [
        (None, "anthropic/usual", "key-a"),
        ("vendor/big", "anthropic/vendor/big", "key-a"),
        ("openai/big", "openai/big", "key-o"),
    ],
)
def test_the_model_chooses_among_a_providers_keys(model, chosen, key):
    given = {"ANTHROPIC_API_KEY": "key-a", "ANTHROPIC_MODEL": "usual", "OPENAI_API_KEY": "key-o"}
    env = {}
    config = providers.choose(Provider("file", given), model, env)
    assert (config["model"], env["ORCA_PROVIDER_KEY"]) == (chosen, key)
    assert key not in json.dumps(config)


@pytest.mark.parametrize(
    ("backend", "model", "given", "said"),
    [
        (OPENCODE, "big", [], "names no provider"),
        (OPENCODE, "a/{file:x}", [], "is not a model's name"),
        (OPENCODE, None, ["--pure"], "could not be followed"),
        (GEMINI, None, ["--worktree=other"], "out of this worker"),
        (GEMINI, "big", ["-m", "small"], "and so does the spawn"),
    ],
)
def test_what_could_not_work_is_refused(backend, model, given, said):
    with pytest.raises(OrcaError, match=said):
        backend.check(SpawnOptions(backend=backend.spec.name, model=model), given, None)


def test_settings_are_read_as_people_save_them(tmp_path):
    path = tmp_path / "settings.json"
    path.write_bytes(b'\xef\xbb\xbf{\r\n// mine\r\n"url": "http://a/*,]", /* b */ "c": [1,],\r\n}')
    assert own_settings.read(str(path)) == {"url": "http://a/*,]", "c": [1]}
    path.write_text("{")
    with pytest.raises(OrcaError, match=r"settings\.json is not valid JSON"):
        own_settings.read(str(path))
