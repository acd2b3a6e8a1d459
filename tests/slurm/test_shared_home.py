"""One home for two login nodes, the compute nodes, and release 0.1."""

import shutil

from tests.support import release_0_1
from tests.support.waiting import wait_until


def test_a_job_outlasts_every_gc_and_is_seen_from_any_login_node(sandbox, pm, project):
    cluster = sandbox.add_cluster(MessageTimeout=2)
    first = sandbox.add_login_node("login1")
    sandbox.add_login_node("login2", home=first.home)
    installed = first.home / ".local/share/orca-fleet"
    release_0_1.add_to(pm)

    def states(node):
        return {job["session"]: job["state"] for job in pm.ctl_json("status", "-n", node)["jobs"]}

    def old(*words, **options):
        return pm.run(release_0_1.PROGRAM, *words, "-n", "login1", **options).stdout

    def harm_with_0_1():
        old("status")
        old("stop", "job", code=None)
        old("gc", "--execute", "--older-than", "0")

    script = "touch ~/up; until [ -e ~/go ]; do sleep 0.2; done; echo ran on $SLURMD_NODENAME\n"
    pm.write(project / "job.sh", script)
    words = ("-n", "login1", "job", "--sbatch=--hold", "--code", project, "--", "sh job.sh")
    slurm_id = pm.ctl_json("launch", *words)["job"]["slurm"]["job_id"]

    # The other login node first meets the cluster during an outage.
    cluster.stop_controller()
    assert states("login2").keys() == {"job"}
    cluster.start_controller()
    pm.ctl("gc", "-n", "login2", "--execute", "--older-than", "0")

    # No process runs from our build now, and 0.1 makes its own the current one.
    (build,) = (installed / "builds").iterdir()
    old("provision")
    harm_with_0_1()
    assert (build / "manifest").exists()
    shutil.move(installed / "launchers/cluster:scratch", first.home / "aside")
    wait_until(lambda: build.name in old("gc"), "0.1 to want it gone but for that launcher")

    # Compute nodes have no launchers.
    shutil.move(installed / "launchers", first.home / "launchers")
    cluster.run("scontrol", "release", slurm_id)
    wait_until((first.home / "up").exists)
    shutil.move(first.home / "launchers", installed / "launchers")
    harm_with_0_1()

    first.write("go", "")
    pm.ctl("wait", "-n", "login2", "job")
    assert "ran on c" in pm.ctl("logs", "-n", "login2", "job").stdout
