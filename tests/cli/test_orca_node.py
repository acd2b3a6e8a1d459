"""`orca-node`, as someone logged in to the node uses it."""

from tests.support.waiting import wait_until
from tests.support.workers import Site


def test_jobs_by_hand_are_the_same_jobs_that_a_controller_sees(pm, node):
    (node.home / "work").mkdir()
    line = 'pwd; echo "$A"; echo Traceback \\(most recent call last\\):; printf "\\033[2Jend\\n"'
    flags = ["--workdir", ".", "--env", "A=b=c"]
    node.orca_node("launch", "mine", *flags, "--", f"{line}; sleep 600", cwd=node.home / "work")
    pm.ctl("launch", "theirs", "--", "echo over; exit 3")
    assert "over\n" in node.orca_node("logs", "theirs", "--follow").stdout
    wait_until(lambda: node.orca_node("logs", "mine").stdout.endswith("\nend\n"))
    assert f"{node.home}/work\nb=c\n" in node.orca_node("logs", "mine").stdout
    rows = [row.split()[:3] for row in node.orca_node("jobs").stdout.splitlines()]
    assert rows[1:] == [["mine", "running", "-"], ["theirs", "failed", "3"]]
    assert "exit_code: 3" in node.orca_node("status", "theirs").stdout

    assert node.orca_node("stop", "mine", "--grace", "5", "--json").json["was_running"]
    assert pm.ctl_json("status", "mine")["jobs"][0]["state"] == "stopped"
    ran = node.orca_node("run", "--", "echo out; echo err >&2; exit 7", code=7)
    assert (ran.stdout, ran.stderr) == ("out\n", "err\n")


def test_patches_by_hand(local):
    patch = "*** Begin Patch\n*** Add File: new\n+line\n*** End Patch\n"
    local.orca_node("patch", "--workdir", ".", "--patch-id", "first", input=patch)
    assert (local.home / "new").read_text() == "line\n"
    assert local.orca_node("history").stdout.splitlines()[1].split()[:2] == ["first", "committed"]
    local.write("new", "edited since\n")
    assert "state: conflict" in local.orca_node("rollback", "first", code=1).stdout
    local.orca_node("rollback", "first", "--force")
    assert not (local.home / "new").exists()


def test_the_gates_can_be_looked_into(pm, node, project):
    Site(pm, node, project).spawn("fix")
    assert ["backend:custom", "fix", "held"] in [
        row.split()[:3] for row in node.orca_node("leases").stdout.splitlines()
    ]
    assert node.orca_node("receipts", "--json").json["receipts"][0]["session"] == "fix"
    assert "fix" in node.orca_node("receipts").stdout
    assert node.orca_node("gc", "--json").json["node"] == "gpu1"
    assert "node: gpu1" in node.orca_node("probe", code=None).stdout


def test_failures_are_those_of_orca_ctl(local):
    assert "NO_SUCH_SESSION" in local.orca_node("stop", "absent", code=1).stderr
    assert "Expected `float`" in local.orca_node("stop", "x", "--grace", "soon", code=64).stderr
    assert local.orca_node("teleport", "--json", code=64).json["error"]["code"] == "USAGE"
    assert "rollback" in local.orca_node(code=64).stderr
