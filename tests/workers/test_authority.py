"""Who may dispatch what: the harness chain, the policy, and what a `--command` really starts."""

import json
import shlex
import shutil
from pathlib import Path

import pytest

from node_agent.protocol.errors import OrcaError
from node_agent.system.process import harness
from node_agent.workers.agents import identity
from tests.support.machines import OPEN_POLICY
from tests.support.workers import spawn_words


@pytest.mark.parametrize(
    ("executable", "line", "expected"),
    [
        ("/usr/bin/claude", "claude -p hi", "claude-code"),
        ("/home/a/.local/share/claude/versions/2.1.3", "2.1.3", "claude-code"),
        ("/opt/claude (deleted)", "x", "claude-code"),
        ("/usr/bin/node", "node --no-warnings -r x /usr/bin/codex", "codex"),
        ("/usr/bin/node", "node /lib/@openai/codex/bin/codex.js", "codex"),
        ("/usr/bin/node", "node /lib/@anthropic-ai/claude-code/cli.js", "claude-code"),
        ("/usr/bin/workbuddy", "workbuddy", "codebuddy"),
        ("/usr/bin/python3.12", "python3 /home/a/.hermes/hermes-agent/run.py", "hermes"),
        ("/Applications/Hermes.app/Contents/MacOS/x", "x", "hermes"),
        ("/usr/bin/vim", "vim claude", None),
        ("/usr/bin/node", "node build.js claude", None),
        ("/usr/bin/node", "node -e claude", None),
        ("/home/claude/bin/bash", "bash -c codex", None),
        ("/usr/bin/claude-monitor", "claude-monitor", None),
    ],
)
def test_a_process_is_judged_by_its_program(executable, line, expected):
    assert harness.of_process(executable, line.split()) == expected


def under(pm, *programs):
    """Words that run a command below stand-ins for these harnesses, the first being outermost."""
    words = []
    for program in programs:
        words += [pm.add_program(program, Path(shutil.which("bash"))), "-c", '"$@"; exit $?', "-"]
    return words


def test_the_built_in_policy_goes_by_the_whole_chain(site):
    pm = site.pm
    pm.policy_file.unlink()
    pm.configure("local", max_workers=9)

    def spawn(session, *ancestors, **options):
        words = [*under(pm, *ancestors), "orca-ctl", *spawn_words(pm, session), "--json"]
        return pm.run_detached(*words, cwd=site.project, **options).json

    error = spawn("a", "zcode-cli", "claude", code=64)["error"]
    assert "lets zcode dispatch claude-code, codex, not custom" in error["message"]
    assert "claude-code < zcode" in error["message"]
    in_a_job = spawn("a", terminal=True, env={"ORCA_JOB_ID": "x"}, code=64)["error"]
    assert "lets script dispatch nothing" in in_a_job["message"]
    site.assert_workers(0)

    spawn("a", "codex", "claude")
    spawn("b", terminal=True)
    hint = spawn("c", code=64)["error"]["hint"]
    pm.write(pm.policy_file, hint.splitlines()[-1])
    spawn("c")
    harnesses = {session: entry["pm_harness"] for session, entry in site.ledger().items()}
    assert harnesses == {"a": "claude-code", "b": "terminal", "c": "script"}


def test_a_policy_file_replaces_the_built_in_one_whole(site):
    pm = site.pm
    pm.write(pm.policy_file, json.dumps({**OPEN_POLICY, "hosts": {"Claude": ["custom"]}}))
    words = ["orca-ctl", *spawn_words(pm, "a")]
    said = pm.run_detached(*words, cwd=site.project, terminal=True, code=64).stderr
    assert f'under "hosts" in {pm.policy_file}: "terminal": ["custom"]' in said
    pm.run_detached(*under(pm, "claude"), *words, cwd=site.project)


def test_on_the_node_itself_only_a_harness_may_spawn_without_a_receipt(site):
    pm = site.pm

    def spawn(ancestors, *flags, code):
        words = [pm.home / ".local/bin/orca-node", "spawn", *spawn_words(pm, "fix", *flags)[3:]]
        return pm.run_detached(*under(pm, *ancestors), *words, cwd=site.root, code=code).stderr

    assert "no harness among its ancestors" in spawn([], "--pm-harness", "claude-code", code=64)
    assert "the nearest harness is codex" in spawn(["codex"], "--pm-harness", "claude", code=64)
    site.assert_workers(0)
    spawn(["codex"], "--pm-harness", "codex", code=0)
    assert pm.ctl_json("status", "-n", "local")["jobs"][0]["remote_branch"] == "node-local/fix"


@pytest.mark.parametrize(
    ("line", "argv", "variables", "shells"),
    [
        ("claude", "claude", [], 0),
        ("A=1 B='x y' /opt/claude --model 'a;b'\n", "/opt/claude --model 'a;b'", ["A", "B"], 0),
        ("env -u A B=1 exec claude", "claude", ["B"], 0),
        ("bash -lc 'A=1 sh -c \"claude --verbose\"'", "claude --verbose", ["A"], 2),
        ('claude "costs \\$(5) | more" a#b', "claude 'costs $(5) | more' a#b", [], 0),
        ('"$HOME/bin/claude" \\\n --add-dir ${PWD}', "$HOME/bin/claude --add-dir ${PWD}", [], 0),
    ],
)
def test_wrappers_are_looked_through(line, argv, variables, shells):
    identity.check("claude-code", line)
    found = identity.parse(line)
    assert (found.argv, found.variables, found.shells) == (shlex.split(argv), variables, shells)


@pytest.mark.parametrize(
    ("backend", "line"),
    [
        ("claude-code", line)
        for line in (
            "codex",
            "echo claude",
            "claude; rm x",
            "claude && codex",
            "claude | tee log",
            "claude &",
            "claude > log",
            "claude\ncodex",
            "claude $(codex)",
            'claude "`codex`"',
            'A="$(codex)" claude',
            'claude "${A:=b}"',
            "claude <(codex)",
            "claude # our flags would be lost",
            "sh -c 'claude; codex'",
            r'sh -c "claude \"\$(codex)\""',
            "sh -c codex claude",
            "sh script.sh -c claude",
            "env -S 'codex' claude",
            "claude 'unclosed",
            "A=1",
        )
    ]
    + [
        ("custom", line)
        for line in ("claude -p x", "cd x && env A=1 codex", "sh -c 'true; claude'", "a $(codex)")
    ],
)
def test_a_command_that_is_not_just_its_backend_is_refused(backend, line):
    with pytest.raises(OrcaError) as raised:
        identity.check(backend, line)
    assert (raised.value.code, raised.value.exit_code) == ("COMMAND_REFUSED", 64)


@pytest.mark.parametrize(
    "line",
    [
        "make && git commit -am 'claude; codex' | tee log",
        "cat > notes <<EOF\nclaude did this\nEOF",
        "echo x > codex # it's fine",
        "for a in claude codex; do echo $a; done",
    ],
)
def test_a_custom_command_may_be_any_other_shell_line(line):
    assert identity.check("custom", line) is None


@pytest.mark.parametrize("program", ["opencode", "gemini"])
def test_a_newer_harness_counts_only_where_the_policy_names_it(pm, site, program):
    def spawn(session, hosts, code):
        pm.write(pm.policy_file, json.dumps(OPEN_POLICY | {"hosts": hosts}))
        # As in release 0.1, a custom command may start it.
        words = ["orca-ctl", *spawn_words(pm, session, command=f"{program} -c true")]
        return pm.run_detached(*under(pm, program), *words, cwd=site.project, code=code).stderr

    spawn("a", {"script": ["custom"]}, 0)
    assert "lets script dispatch nothing" in spawn("b", {"terminal": ["custom"]}, 64)
    assert f"lets {program} dispatch" in spawn("b", {"script": ["custom"], program: []}, 64)
    spawn("b", {program: ["custom"]}, 0)
