"""Setting up a login node that has no tmux."""

NO_TMUX = "/nowhere/tmux"


def examine(pm, code):
    (node,) = pm.ctl_json("doctor", code=code)["nodes"]
    return {finding["check"]: finding for finding in node["findings"]}


def test_provision_and_doctor_suggest_slurm_and_then_need_no_tmux(sandbox, pm, project):
    cluster = sandbox.add_cluster(MessageTimeout=2)
    sandbox.add_login_node(runner=None, tmux=NO_TMUX)
    suggestion = "orca-ctl config set -n hpc runner slurm"
    assert suggestion in pm.ctl("provision", "-n", "hpc", code=3).stderr
    assert suggestion in examine(pm, code=3)["runner"]["message"]
    assert not cluster.calls("sbatch") and not cluster.calls("scontrol")

    pm.ctl(*suggestion.split()[1:])
    done = pm.ctl_json("provision", "-n", "hpc", cwd=project)
    assert (done["runner"], done["suggested_runner"]) == ("slurm", None)
    assert "jobs go to Slurm" in pm.ctl("status", "-n", "hpc").stdout
    assert "NO_SUCH_SESSION" in pm.ctl("stop", "-n", "hpc", "nobody", code=None).stderr

    sound = examine(pm, code=0)
    assert sound["slurm"]["message"].endswith("cluster scratch")
    assert (sound["sbatch"]["status"], sound["tmux"]["status"]) == ("ok", "warning")
    assert not cluster.jobs()
    pm.ctl("launch", "-n", "hpc", "job", "--", "true")
    pm.ctl("wait", "job")
    assert "forward cannot reach" in pm.ctl("forward", "job", code=64).stderr
    pm.ctl("spawn", "fix", "--worker-backend", "custom", "--command", "true", cwd=project)
    assert "tmux was not found" in pm.ctl("wait", "fix", code=2).stdout

    pm.ctl("config", "set", "-n", "hpc", "slurm.partition", "none")
    assert "nvalid partition" in examine(pm, code=0)["sbatch"]["message"]
    cluster.stop_controller()
    assert "Slurm did not answer" in examine(pm, code=3)["slurm"]["message"]


def test_auto_takes_a_cluster_for_what_no_host_can(sandbox, pm):
    sandbox.add_login_node()
    sandbox.add_local()

    def placed(session, *flags):
        return pm.ctl_json("launch", "-n", "auto", session, *flags, "--", "true")["job"]["node"]

    assert placed("plain") == "local"
    assert placed("gpus", "--gpus", 2) == "hpc"
    assert placed("cpus", "--cpus", 2) == "hpc"
