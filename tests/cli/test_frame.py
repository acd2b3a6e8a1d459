"""What all commands share: help, failures, the choice of a node, and manners at a terminal."""

import json
import os
import signal
import subprocess

import click
import pytest

from controller import __version__
from controller.archive import sources
from controller.cli import app
from tests.support import outside
from tests.support.waiting import wait_until


def commands(group=app.root, path="orca-ctl"):
    context = click.Context(group)
    for name in group.list_commands(context):
        command = group.get_command(context, name)
        if isinstance(command, click.Group):
            yield from commands(command, f"{path} {name}")
        else:
            yield f"{path} {name}", command


def test_every_command_has_help_examples_and_the_shared_flags():
    for path, command in commands():
        shown = command.get_help(click.Context(command))
        assert command.help, path
        assert path in shown.partition("Examples:")[2], path
        assert {"--node", "--json", "-v"} <= {flag for p in command.params for flag in p.opts}, path


def test_help_is_grouped_and_the_version_names_the_build(pm):
    assert "Start work:\n  spawn " in pm.ctl("--help").stdout
    assert "Start work:" in pm.ctl(code=64).stderr
    assert pm.ctl("--version").stdout == f"orca-ctl {__version__} (build {sources.build_id()})\n"


@pytest.mark.parametrize(
    ("words", "complaint"),
    [
        (["stauts"], "Did you mean `status`?"),
        (["read", "-n", "local"], "Missing argument"),
        (["read", "f", "--max-byte", "1"], "--max-bytes"),
        (["stop", "x", "--grace", "soon"], "'soon' is not a valid"),
        (["logs", "x", "--session", "y"], "unexpected extra argument"),
        (["stop", "--session", "-n"], "cannot start with a dash"),
        (["spawn", "fix", "fix", "the", "bug"], "needs quotes"),
        (["spawn", "fix the bug"], "Name the worker first"),
        (["gc", "--older-than", "soon"], "'soon' is not a valid number."),
        (["ls", "-n", "-oProxyCommand=true"], "cannot be a node's name"),
        (["ls", "-n", "a b"], "cannot be a node's name"),
        (["ls"], "Pass -n NODE"),
        (["read", "-n", "local", b"\xff"], "not valid UTF-8"),
    ],
    ids=str,
)
def test_bad_words_exit_64_with_one_message(pm, words, complaint):
    result = pm.ctl("--json", *words, code=64)
    assert complaint in result.stderr
    assert len(result.stderr.splitlines()) <= 2
    assert set(result.json["error"]) == {"code", "message", "hint"}


def entry(**keys):
    return json.dumps({"remote_nodes": {"gpu1": keys}})


@pytest.mark.parametrize(
    ("content", "complaint"),
    [
        ('{"remote_nodes": {},}', "line 1, column"),
        ("[]", "one JSON object"),
        ('{"remote_nodes": []}', "remote_nodes"),
        ('{"remote_nodes": {"gpu1": 7}}', "remote_nodes.gpu1"),
        (b'{"_note": "caf\xe9"}', "not UTF-8"),
        ("[" * 100_000, "cannot be read"),
        (entry(max_workers="many"), "remote_nodes.gpu1.max_workers"),
        (entry(connect_timeout_seconds=float("inf")), "connect_timeout_seconds"),
        (entry(ssh_alias="-oProxyCommand=touch x"), "is not a host's name"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_a_bad_config_exits_64_and_names_the_place(pm, content, complaint):
    pm.write(pm.config_file, content)
    stderr = pm.ctl("ls", "-n", "gpu1", code=64).stderr
    assert complaint in stderr
    assert str(pm.config_file) in stderr


def test_a_huge_config_is_refused_within_a_cap_on_memory(pm):
    os.truncate(pm.write(pm.config_file, "{"), 8 << 30)
    capped = "ulimit -v 500000 2>/dev/null; exec orca-ctl ls -n gpu1"
    assert "larger than 4 MiB" in pm.run("sh", "-c", capped, code=64).stderr


def test_a_config_from_a_windows_editor_works_and_a_misspelt_key_is_pointed_out(local):
    config = {"remote_nodes": {"local": {"_why": 1, "max_worker": 3}}}
    local.write(local.config_file, "\ufeff" + json.dumps(config, indent=1).replace("\n", "\r\n"))
    assert "max_worker is not a known key; the nearest is max_workers" in local.ctl("ls").stderr


def test_the_node_comes_from_the_flag_then_the_variable_then_the_config(sandbox, pm, node):
    def home(*words, **env):
        return pm.ctl(*words, "--json", env=env).json["path"]

    assert home("ls") == str(node.home)
    sandbox.add_local()
    assert home("ls", ORCA_NODE="local") == str(pm.home)
    assert home("ls", "--node=gpu1", ORCA_NODE="local") == str(node.home)
    assert home("-n", "gpu1", "ls") == str(node.home)
    assert "gpu1, local" in pm.ctl("ls", code=64).stderr


def test_a_session_may_be_a_flag_without_shifting_the_other_words(local):
    job = local.ctl_json("launch", "--session", "echoes", "--", "echo", "--session", "x")["job"]
    assert (job["session"], job["command"]) == ("echoes", "echo --session x")


def test_verbose_shows_the_ssh_command_and_the_time(pm, node):
    ssh, timing = pm.ctl("ls", "-v").stderr.splitlines()
    assert ssh.startswith("ssh -T ")
    assert timing.startswith("gpu1: Ls ")


def at_a_terminal(pm, *words, **env):
    ours, theirs = os.openpty()
    pm.ctl(*words, code=1, stderr=theirs, env={"TERM": "xterm", **env})
    os.close(theirs)
    with open(ours, "rb", buffering=0) as terminal:
        return terminal.read(4096)


def test_colour_is_only_for_terminals_that_want_it_and_never_a_nodes_to_send(local):
    assert b"\x1b[1;31merror" in at_a_terminal(local, "read", "absent")
    assert b"\x1b" not in at_a_terminal(local, "read", "\x1b[2Jabsent", NO_COLOR=1)
    assert "\x1b" not in local.ctl("read", "absent", code=1).stderr


def test_a_terminal_that_is_not_utf_8_gets_what_it_can_show(local):
    local.write("dir/café-漢", "")
    listing = local.ctl("ls", "dir", env={"PYTHONIOENCODING": "latin-1"}, text=False)
    assert listing.stdout.endswith(b"caf\xe9-?\n")


def test_a_closed_pipe_ends_it_quietly(local):
    process = local.start("orca-ctl", "run", "--", "yes")
    process.stdout.read(10)
    process.stdout.close()
    assert (process.wait(60), process.stderr.read()) == (141, b"")


def test_ctrl_c_ends_it_quietly(local):
    process = local.start("orca-ctl", "run", "--", "touch began; sleep 600")
    wait_until((local.home / "began").exists)
    os.killpg(process.pid, signal.SIGINT)
    assert process.communicate(timeout=60) == (b"", b"")
    assert process.returncode in (130, -signal.SIGINT)


def test_closed_standard_streams_do_not_cross_the_wire(local):
    local.write("f", "content")
    assert local.sh("orca-ctl read -n local f <&- 2>&-") == "content"
    local.sh("orca-ctl run -n local -- 'echo said; touch ran' >&-")
    assert (local.home / "ran").exists()


@pytest.mark.skipif(not os.path.exists("/dev/full"), reason="only Linux has /dev/full")
def test_output_that_cannot_be_written_is_a_failure(local):
    local.write("f", "content")
    with open("/dev/full", "wb") as full:
        assert "No space left" in local.ctl("read", "f", stdout=full, code=1).stderr


def test_a_real_shell_completes_commands_nodes_and_sessions(sandbox, pm, node, client):
    client.launch("train-large", "true")
    sandbox.add_node("gpu2", configured=False).stop_sshd()
    pm.configure("gone")

    def completed(line):
        script = f"orca-ctl completion fish | source; complete -C 'orca-ctl {line}'"
        lines = pm.run(outside.program("fish"), "-c", script, stdin=subprocess.DEVNULL).stdout
        return [line.partition("\t")[0] for line in lines.splitlines()]

    assert completed("roll") == ["rollback"]
    assert completed("ls -n gp") == ["gpu1", "gpu2"]
    assert completed("stop tra") == ["train-large"]
    bash = (
        'eval "$(orca-ctl completion bash)"; COMP_WORDS=(orca-ctl logs -n gpu1 --session t); '
        'COMP_CWORD=5; _orca_ctl_completion orca-ctl; echo "${COMPREPLY[@]}"'
    )
    assert pm.run("bash", "-c", bash).stdout == "train-large\n"
