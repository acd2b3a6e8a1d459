"""Backends that report nothing. Scripts stand in for CodeBuddy, Qoder and ZCode."""

import json
import os
import pty
import shlex

import pytest

from node_agent.protocol.agents import Send
from tests.support.agent_workers import NODE_KEY
from tests.support.waiting import wait_until
from tests.support.workers import deny_servers_room, drive_node

RAW_READER = r"stty raw -echo; printf '\033[?2004hready'; exec cat > typed"


def test_a_custom_command_gets_its_task_variables_and_messages(node, hire):
    worker = hire("custom")
    node.write(".profile", "export OPENAI_ORG=own CLAUDE_CODE_USE_VERTEX=1 KEPT=1\n", append=True)
    command = 'env -0 > variables; cp "$ORCA_TASK_FILE" task; echo ready; exec cat > typed'
    flags = ["--remote-env", "NOTE=a 'b' $c", "--model", "m", "--prompt=-é\t$(x)\n"]
    worker.spawn("--command", command, *flags)
    wait_until(lambda: "ready" in worker.screen())
    worktree, status = worker.worktree, worker.status()
    assert (status.activity, status.task_delivered) == ("unknown", True)
    assert status.seconds_since_output >= 0
    assert (worktree / "task").read_text() == "-é\t$(x)\n"
    pairs = (worktree / "variables").read_text().split("\0")[:-1]
    env = dict(pair.split("=", 1) for pair in pairs)
    assert env["WORKER_SESSION_CONTEXT"] == str(worktree / ".orca-worker")
    assert "STATUS.json" in (worktree / ".orca-worker/INSTRUCTIONS.md").read_text()
    assert (env["NOTE"], env["ORCA_MODEL"], env["KEPT"]) == ("a 'b' $c", "m", "1")
    assert env["OPENAI_API_KEY"] == NODE_KEY
    assert not {"OPENAI_ORG", "CLAUDE_CODE_USE_VERTEX"} & env.keys()

    typed = worktree / "typed"
    assert "not confirmed" in worker.ctl("send", "--", "-a #{pane_id} Enter;").stdout
    once = Send(session="fix", operation_id="once", text="only once")
    assert [worker.client._call(once).repeated for _ in range(2)] == [False, True]
    worker.ctl("send", "--keys", "y ; Enter")
    wait_until(lambda: typed.read_text().endswith("y;\n"))
    assert typed.read_text() == "-a #{pane_id} Enter;\nonly once\ny;\n"

    # The terminal would cut this line short.
    worker.client.send("fix", "x" * 5000)
    (message,) = (worktree / ".orca-worker").glob("message-*")
    assert message.read_text() == "x" * 5000
    wait_until(lambda: str(message) in typed.read_text())


def test_a_paste_arrives_whole_and_cannot_be_ended_early(hire):
    worker = hire("custom")
    worker.spawn("--command", RAW_READER)
    wait_until(lambda: "ready" in worker.screen())
    text = "é\t" + "x" * 300_000 + "\nend"
    worker.client.send("fix", f"\x1b[201~\x03{text}")
    typed = worker.worktree / "typed"
    wait_until(lambda: typed.read_bytes().endswith(b"\r"))
    assert typed.read_bytes().decode() == f"\x1b[200~{text}\x1b[201~\r"


def test_keys_that_a_worker_prints_stay_out_of_its_log_and_screen(hire):
    worker = hire("custom")
    command = 'echo "key $OPENAI_API_KEY $MY_TOKEN."; read line'
    worker.spawn("--command", command, "--remote-env=MY_TOKEN=12345678")
    wait_until(lambda: "key [hidden] [hidden]." in worker.ctl("logs", "--screen").stdout)
    worker.ctl("send", "--keys", "Enter")
    worker.reaches(state="succeeded")
    assert f"key {'*' * len(NODE_KEY)} ********." in worker.ctl("logs").stdout


@pytest.mark.parametrize(
    ("backend", "program", "option"),
    [("codebuddy", "codebuddy", "--"), ("qoderwork-cn", "qoderclicn", "--prompt-interactive")],
)
def test_an_argument_names_the_task(node, hire, backend, program, option):
    node.add_program(program, 'printf "%s\\n" "$GREETING" "$@" > arguments')
    worker = hire(backend)
    inner = shlex.quote(f"GREETING=\"$A b\" {program} --own 'x y'")
    command = f"env A=a bash -c {shlex.quote(f'sh -c {inner}')}"
    worker.spawn("--prompt", "the task", "--model", "m", "--command", command)
    worker.reaches(state="succeeded")
    *arguments, pointer = (worker.worktree / "arguments").read_text().splitlines()
    assert arguments == ["a b", "--own", "x y", "--model=m", option]
    assert f"{worker.worktree}/.orca-worker/TASK.md" in pointer


@pytest.mark.parametrize("program", ["zcode", "zcode-cli"])
def test_a_task_is_typed_only_once_no_dialog_is_in_the_way(node, hire, program):
    asking = 'printf "Trust this? (y/n)"; read a; echo "$a" > answer'
    node.add_program(program, f"{asking}; {RAW_READER}")
    worker = hire("zcode")
    assert "not yet delivered" in worker.spawn("--prompt", "the task").stderr
    worker.reaches(activity="needs_input", question="Trust this?")
    # An answer that cannot be stored types nothing, so the question is still there for its repeat.
    deny_servers_room(node, "agent-answers.json")
    assert "No space left" in worker.ctl("answer", "yes", code=1).stderr
    assert worker.screen().strip().endswith("(y/n)")
    assert worker.client.answer("fix", "yes").confirmed
    worker.reaches(activity="unknown", task_delivered=True)
    typed = worker.worktree / "typed"
    wait_until(lambda: typed.read_bytes().endswith(b"\r"))
    assert (worker.worktree / "answer").read_text() == "y\n"
    assert typed.read_text().count("the task") == 1


@pytest.mark.skipif(not os.path.exists("/dev/full"), reason="only Linux has /dev/full")
def test_a_repeated_answer_does_not_reach_a_next_prompt_that_looks_the_same(node, hire):
    asking = 'printf "Step $n? (y/n)"; read a; echo "$a" >> answers; clear'
    node.add_program("codebuddy", f"for n in 1 1 2; do {asking}; done; exec sleep 600")
    worker = hire("codebuddy")
    worker.spawn("--prompt", "the task")
    worker.reaches(activity="needs_input", question="Step 1?")
    drive_node(node, "from node_agent.workers import answer; answer._CLOSE_SECONDS = 0")
    with open("/dev/full", "w") as full:
        worker.ctl("answer", "yes", stdout=full, code=70)
    assert worker.ctl("answer", "yes", "--json").json["repeated"]
    assert (worker.worktree / "answers").read_text() == "y\n"


FAILING_ONCE_TYPED = """
import os
from node_agent.jobs.runners.tmux.terminal import TmuxTerminal
from node_agent.system.store import disk
from node_agent.workers.agents import activity

def fail(*_):
    raise OSError(28, "No space left on device")

def press(*arguments, real=TmuxTerminal.press):
    real(*arguments)
    if os.path.exists(flag := os.path.expanduser("~/fails")):
        os.unlink(flag)
        {broken} = fail

TmuxTerminal.press = press
"""


@pytest.mark.parametrize(
    ("words", "broken"),
    [
        (["answer", "yes"], "disk.rename"),
        (["answer", "yes"], "activity.read"),
        (["send", "--keys", "Enter"], "activity.read"),
    ],
)
def test_a_failure_after_the_keystroke_never_makes_a_repeat_type_again(node, hire, words, broken):
    asking = 'printf "Step $n? (y/n)"; read a; echo "$n" >> answered; clear'
    node.add_program("codebuddy", f"for n in 1 2; do {asking}; done; exec sleep 600")
    worker = hire("codebuddy")
    worker.spawn("--prompt", "the task")
    worker.reaches(activity="needs_input", question="Step 1?")
    node.write("fails", "")
    drive_node(node, FAILING_ONCE_TYPED.format(broken=broken))
    first = worker.ctl(*words, code=None)
    assert first.returncode in (0, 70), first.stderr
    if first.returncode:
        assert worker.ctl(*words, "--json").json["repeated"]
    wait_until(lambda: "Step 2?" in worker.screen())
    assert (worker.worktree / "answered").read_text() == "1\n"


def test_a_message_whose_reply_fails_is_not_typed_again(node, hire):
    worker = hire("custom")
    worker.spawn("--command", "echo ready; exec cat > typed")
    wait_until(lambda: "ready" in worker.screen())
    node.write("fails", "")
    drive_node(node, FAILING_ONCE_TYPED.format(broken="activity.read"))
    assert "may have been given it" in worker.ctl("send", "hello", code=70).stderr
    assert worker.ctl("send", "hello", "--json").json["repeated"]
    wait_until(lambda: (worker.worktree / "typed").read_text() == "hello\n")


def test_a_dialog_that_comes_after_the_task_needs_you(node, hire):
    asking = 'read a; printf "Run rm? (y/n)"; read a; clear; echo Running; exec sleep 600'
    node.add_program("codebuddy", f"echo Thinking; {asking}")
    worker = hire("codebuddy")
    assert worker.spawn("--prompt", "the task", "--json").json["agent"]["task_delivered"]
    assert "no question was seen" in worker.ctl("send", "--keys", "x").stdout
    worker.ctl("send", "--keys", "Enter")
    assert "Run rm?" in worker.ctl("wait", code=2).stdout
    assert "answered: Run rm?" in worker.ctl("send", "--keys", "y", "Enter").stdout
    assert worker.status().activity == "unknown"


@pytest.mark.parametrize("inside", ["nothing", "another tmux"])
def test_attach_puts_the_user_in_the_terminal(pm, node, hire, inside):
    worker = hire("custom")
    worker.spawn("--command", 'echo ready; read line; echo "$line" > typed; sleep 600')
    assert "needs a terminal" in worker.ctl("attach", code=64).stderr
    attach = ["orca-ctl", "attach", "-n", "gpu1", "fix"]
    ours, theirs = pty.openpty()
    if inside == "nothing":
        terminal = dict.fromkeys(["stdin", "stdout", "stderr"], theirs)
        pm.start(*attach, env={"TERM": "xterm"}, **terminal)
    else:
        pm.tmux("new-session", "-d", "-s", "own", *attach)
    wait_until(lambda: node.tmux("list-clients", "-F", "#S") == "fix")
    if inside == "nothing":
        os.write(ours, b"hello\r")
    else:
        pm.tmux("send-keys", "-t", "own", "hello", "Enter")
    typed = worker.worktree / "typed"
    wait_until(lambda: typed.exists() and typed.read_text() == "hello\n")
    os.close(ours)
    os.close(theirs)


def test_attach_from_the_same_tmux_server_switches_to_the_session(local):
    local.ctl("launch", "-n", "local", "job", "--tty", "--", "sleep 600")
    ours, theirs = pty.openpty()
    terminal = dict.fromkeys(["stdin", "stdout", "stderr"], theirs)
    shell = "orca-ctl attach -n local job; sleep 600"
    local.start("tmux", "new-session", "-s", "own", shell, env={"TERM": "xterm"}, **terminal)
    wait_until(lambda: local.tmux("list-clients", "-F", "#S") == "job")
    os.close(ours)
    os.close(theirs)
    refusal = local.ctl("send", "-n", "local", "job", "text", "--json", code=64)
    assert "not a worker" in json.loads(refusal.stdout)["error"]["message"]
