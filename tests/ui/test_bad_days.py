"""The dashboard in a real terminal, with no fleet, a node that hangs, or a hostile worker."""

import json
import re

from rich.cells import cell_len

from tests.support.terminal import Terminal
from tests.support.workers import Site

MARKUP = "[b]x[/nope][@click=app.quit]漢字🙂"
# These would set the terminal's title and clipboard, blink in red, and clear the screen.
ESCAPES = "\x1b]2;taken\x07\x1b]52;c;dGFrZW4=\x07\x1b[5;31m\x1b[2J\u202e"
HOSTILE = f"<{ESCAPES}{MARKUP}>"
SHOWN = re.escape(f"<{MARKUP}>")


def test_it_says_what_to_do_until_there_is_work(sandbox, pm):
    assert "needs a terminal" in pm.ctl("ui", code=64).stderr
    terminal = Terminal(pm, "orca-ctl", "ui")
    terminal.shows(r"(?s)no nodes yet.*orca-ctl provision -n HOST")
    terminal.type("aslrxdct 5m")  # None of them has a row to act on.
    terminal.press("Enter", "Down", "?")
    terminal.shows(r"(?s)Answer a worker's question.*Quit\. Jobs")
    terminal.press("q")

    pm.write(pm.config_file, "{broken")
    terminal.shows(pm.config_file.name[:13])
    pm.config_file.unlink()
    sandbox.add_local()
    terminal.shows(r"(?s)no work yet.*orca-ctl spawn")
    pm.ctl("launch", "first", "--", "sleep 600")
    terminal.shows(r"> +first +running")

    terminal.press("q")
    terminal.shows("exited with 0")


def test_a_node_that_hangs_or_dies_holds_up_nothing(sandbox, local):
    far = sandbox.add_node("far", relay=True)
    for node, session in (("far", "remote"), ("local", "near")):
        local.ctl("launch", "-n", node, session, "--", f"echo {session} runs; exec sleep 600")
    terminal = Terminal(local, "orca-ctl", "ui")
    terminal.shows(r"(?s)near runs.*remote runs", without="asking")
    terminal.press("G")
    terminal.shows(r"remote on far: running")

    far.relay.stall()
    terminal.press("2")
    terminal.shows("Reading…")
    local.ctl("launch", "-n", "local", "later", "--", "exit 3", code=None)
    terminal.shows(r"! later +local +failed \(3\)")
    terminal.shows(r"(?s)far +UNREACHABLE.*>! remote +far +unknown")
    far.relay.resume()
    terminal.shows(r"(?s)> +remote +far +running.*\nremote runs", without="UNREACHABLE")

    far.relay.stall()
    terminal.type("xy")
    terminal.shows(r"remote +far +stopping…")
    terminal.press("q")
    terminal.shows("Still stopping remote")
    terminal.press("y")
    terminal.shows("exited with 0")
    terminal.close()

    # What was last heard from a dead node is known even to a new dashboard.
    far.relay.refusing = True
    far.relay.cut()
    far.relay.resume()
    terminal = Terminal(local, "orca-ctl", "ui", name="second")
    terminal.shows(r"! remote +far +unknown +\S+ +running when far was last heard from")
    terminal.press("n")
    terminal.shows(r"(?s)far is unreachable.*ssh far true")


def test_hostile_text_stays_text_at_any_size_and_without_colour(local, project):
    terminal = Terminal(local, "orca-ctl", "ui", cwd=project, env={"NO_COLOR": 1})
    terminal.tmux("set", "-g", "set-clipboard", "on")
    terminal.shows("no work yet")

    def check(pattern, columns=80):
        lines = terminal.shows(pattern).splitlines()
        assert max(map(cell_len, lines)) <= columns
        assert len({cell_len(line) for line in lines if line.startswith("┃")}) <= 1
        codes = re.findall(r"\x1b\[([\d;]*)m", terminal.screen("-e"))
        assert set(";".join(codes).split(";")) <= {"", "0", "1", "2", "4", "7", "39", "49"}

    local.write("hostile", f"{HOSTILE}\n")
    local.write("report", json.dumps({"status": "blocked", "blocker": HOSTILE}))
    work = 'cp ~/hostile "$(cat ~/hostile | tr -d /)"; git add .; git commit -qm work'
    report = "cat ~/hostile; cp ~/report .orca-worker/STATUS.json; exec sleep 600"
    Site(local, local, project).spawn("evil", command=f"{work}; {report}")
    check(rf"evil on local: needs you: .*{SHOWN}")  # The toast.
    check(rf"(?s)>! evil .*{SHOWN}.*needs you {SHOWN}")
    terminal.press("d")
    check(rf"┃ {SHOWN}")
    terminal.press("n", "2")
    check(rf"(?m)^{SHOWN}")
    terminal.press("4", "Enter")
    check(r"(?m)^\+<\\x1b\]2;taken\\x07")
    terminal.press("Escape")

    values = f"name={HOSTILE.replace(chr(7), '')[-len(MARKUP) - 1 :]},plain"
    local.ctl("launch", "sw", "--each", values, "--", f"echo loss 0.5; exit 1 # {HOSTILE}")
    terminal.shows(r"! sw +failed")
    terminal.press("g", "5")
    terminal.resize(160, 40)
    check(rf"A +sw-1 +failed +{re.escape(MARKUP)}> +0\.5", 160)
    terminal.press("Space")
    terminal.shows("└ sw-1")
    terminal.type("jr")
    check(rf"┃ echo loss 0.5; exit 1 # {SHOWN}", 160)
    terminal.resize(20, 6)
    terminal.shows("Retry")
    terminal.type("n12345")
    terminal.resize(80, 24)
    terminal.type("/[/b]")
    check(r"Nothing matches '\[/b\]'")

    assert "taken" not in terminal.tmux("display", "-p", "#{pane_title}")
    assert terminal.tmux("list-buffers") == ""
