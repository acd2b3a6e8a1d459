"""The dashboard in a real terminal, with no fleet, a node that hangs, or a hostile worker."""

from tests.support.terminal import Terminal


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
