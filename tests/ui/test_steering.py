"""Working from the dashboard: real keys in a real terminal, with a node behind sshd."""

from tests.support import agent_workers
from tests.support.agent_workers import Worker, committing, needing_approval, reporting
from tests.support.model_server import ModelServer, Say
from tests.support.nvidia_smi import FakeGpus
from tests.support.terminal import Terminal
from tests.support.waiting import wait_until
from tests.support.workers import Site

AGENT = "claude-code"


def test_a_worker_is_answered_read_sent_a_message_and_landed(pm, node, client, project):
    Site(pm, node, project)
    terminal = Terminal(pm, "orca-ctl", "ui", cwd=project)
    with ModelServer() as model:
        agent_workers.equip(node, model, AGENT)
        first, second = (needing_approval(AGENT, f"touch ~/{name}") for name in ("one", "two"))
        script = model.script("Fix it", first, second, Say("Which [b]file[/nope], 甲 or 乙?"))
        worker = Worker(pm, node, client, project, AGENT, "fix")
        worker.spawn("--prompt", "Fix it", "--trust-worktree", "--verify-cmd", "test -e ~/passes")

        # Someone else answers first, so this "yes" must not allow what is asked next.
        terminal.shows(r">! fix +needs input .*touch ~/one")
        terminal.press("a")
        terminal.shows(r"(?s)Answer fix on gpu1.*touch ~/one.*1\. Yes.*\d\. No")
        worker.ctl("answer", "yes")
        terminal.shows(r"(?s)! fix +needs input .*touch ~/two.*┃ Allow Bash: touch ~/one")
        terminal.type("yes\r")
        terminal.shows("nothing was answered")
        assert "two" in worker.status().question and not (node.home / "two").exists()
        # What was typed is offered again.
        terminal.press("a")
        terminal.shows(r"(?s)┃ Allow Bash: touch ~/two.*│ yes +│")
        terminal.press("Enter")
        wait_until((node.home / "two").exists)

        terminal.shows(r"(?s)>! fix +idle .*Which \[b\]file\[/nope\], 甲 or 乙\?.*a answer")
        script.add(*committing(AGENT, "parser.py"), reporting(AGENT, "done"), Say("It is fixed."))
        terminal.type("aquickly, the parser\r")  # Each of these letters is also a key.
        terminal.shows(r">! fix +done .*VERIFY FAILED")
        assert "quickly, the parser" in script.requests[-1].text
        terminal.press("3", "Enter")
        terminal.shows(r"(?s)> Bash: git add parser\.py.*agent\s+It is fixed\.")
        terminal.press("4")
        terminal.shows(r"(?s)1 file changed.*\+parser\.py")
        terminal.press("2")
        terminal.shows(r"(?s)2 Screen.*● It is fixed\.")
        terminal.press("Enter", "1")

        # The same words twice are two messages, and not one that is repeated.
        for reply in ("First thanks.", "Second thanks."):
            script.add(reporting(AGENT, "done"), Say(reply))
            terminal.shows("s send")
            terminal.type("sWell done\r")
            terminal.shows(rf"(?s)> ?\S+ fix +done .*{reply}", without="sending|checking")

        before = pm.git(project, "rev-parse", "main")
        terminal.type("ly")
        terminal.shows(r"fix did not land")
        node.write("passes", "")
        terminal.press("l")
        terminal.shows(r"Land fix on gpu1\?")
        terminal.press("Enter", "n")
        terminal.shows("l land", without="Land fix")
        assert pm.git(project, "rev-parse", "main") == before
        terminal.type("ly")
        terminal.shows(r"(?s)Finished 1\s+> +fix .*cleaned up.*fix landed in main as \w+, verified")
        assert pm.git(project, "show", "main:parser.py") == "parser.py"


def test_a_failure_is_read_and_retried_and_jobs_are_attached_to_and_stopped(pm, node, client):
    FakeGpus(node, 2)
    training = (
        "test -e data || { echo 'no data'; exit 7; }; echo loss 0.9; echo loss 0.4; sleep 600"
    )
    client.launch("train", training, gpus=1, tty=True)
    terminal = Terminal(pm, "orca-ctl", "ui", columns=160, lines=40)
    terminal.shows(r"(?s)(?=.*GPUs □□ 2 free)(?=.*output +no data)(?=.*>! train +failed \(7\))")

    # It has no question, and these words must not be taken for keys: r, and y to confirm.
    terminal.type("atry")
    terminal.shows("Cannot answer train")
    terminal.press("Enter")
    assert len(client.status("train").jobs) == 1

    # The selection goes with the session to its next job, and stays there as the rows move.
    node.write("data", "")
    terminal.shows("r retry")
    terminal.type("ry5")
    terminal.shows(r"(?s)(?=.*■□ 1 free)(?=.*> +train +running)(?=.*loss 0\.4 .*values logged)")
    terminal.tmux("set-hook", "-g", "alert-bell", "set -g @rang yes")
    client.launch("other", "exit 1")
    terminal.shows(r"(?s) ! other +failed.*> +train +running")
    wait_until(lambda: terminal.tmux("show", "-gqv", "@rang"), "the bell")

    terminal.press("t")
    terminal.shows(r"(?m)^loss 0\.4", without="Needs you")
    assert "train" in node.tmux("list-clients")
    terminal.press("C-b", "d")
    terminal.shows(r"(?s)Needs you.*> +train +running")

    # A confirmation is for the job that it named, and not for the next of that name.
    terminal.press("x")
    terminal.shows(r"Stop train on gpu1\?")
    client.stop("train")
    client.launch("train", "echo third; exec sleep 600")
    terminal.shows(r"> +train +running .*third")
    terminal.press("y")
    terminal.shows("train had already ended")
    assert client.status("train").jobs[0].state == "running"

    client.launch("next", "true", after="train")
    terminal.type("/QUEUED next\r")
    terminal.shows(r"(?s)Filter: QUEUED next.*> +next +queued.*x stop", without="other|third")
    # The selected row matches too, since it waits for train.
    terminal.press("Escape")
    terminal.shows("! other", without="Filter:")
    terminal.type("/train\r")
    terminal.shows(r"(?s)Filter: train.*> +train +running.*next +queued.*x stop")
    terminal.press("j")
    terminal.shows(r"> +next +queued")
    terminal.type("xy")
    wait_until(lambda: client.status("next").jobs[0].state == "stopped")
    terminal.press("Escape")
    terminal.shows("! other")
    terminal.type("gdy")
    terminal.shows(r"(?s)Finished.*> +other", without="Needs you")
    assert client.status("train").jobs[0].state == "running"


def test_a_node_shows_the_quota_that_its_agent_was_told_of(local, local_client, project):
    Site(local, local, project)
    with ModelServer() as model:
        agent_workers.equip(local, model, "codex")
        model.headers = {"x-codex-primary-used-percent": 42, "x-codex-primary-window-minutes": 300}
        model.script("Look", Say("I have looked."))
        terminal = Terminal(local, "orca-ctl", "ui")
        terminal.shows("no work yet")
        worker = Worker(local, local, local_client, project, "codex", "look")
        worker.spawn("--prompt", "Look", "--trust-worktree")
        terminal.shows(r"local load .* codex quota 42% of 5h")
