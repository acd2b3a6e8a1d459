"""One home for two login nodes, the compute nodes, and release 0.1."""

from tests.support import release_0_1
from tests.support.waiting import wait_until

INSTALLED = ".local/share/orca-fleet"


def test_a_pending_job_outlasts_every_gc_and_is_seen_from_any_login_node(sandbox, pm, project):
    cluster = sandbox.add_cluster(MessageTimeout=2)
    first = sandbox.add_login_node("login1")
    sandbox.add_login_node("login2", home=first.home)
    release_0_1.add_to(pm)

    def states(node):
        return {job["session"]: job["state"] for job in pm.ctl_json("status", "-n", node)["jobs"]}

    def old(*words, **options):
        return pm.run(release_0_1.PROGRAM, *words, "-n", "login1", **options)

    pm.write(project / "show.sh", "echo ran on $SLURMD_NODENAME\n")
    gated = "echo up; until [ -e ~/go ]; do sleep 0.2; done"
    pm.ctl("launch", "-n", "login1", "running", "--", gated)
    later = ("later", "--after", "running", "--code", project, "--", "sh show.sh")
    pm.ctl("launch", "-n", "login1", *later)
    wait_until(lambda: states("login1") == {"running": "running", "later": "queued"})

    # The other login node meets the cluster for the first time during an outage.
    cluster.stop_controller()
    assert states("login2").keys() == {"running", "later"}
    cluster.start_controller()

    (build,) = (first.home / INSTALLED / "builds").iterdir()
    old("provision")
    old("status")
    old("stop", "running", code=None)
    old("gc", "--execute", "--older-than", "0")
    assert build.exists()
    for node in ("login1", "login2"):
        pm.ctl("gc", "-n", node, "--execute", "--older-than", "0")
    assert states("login2") == {"running": "running", "later": "queued"}

    first.write("go", "")
    pm.ctl("wait", "-n", "login2", "later")
    assert "ran on c" in pm.ctl("logs", "-n", "login2", "later").stdout
