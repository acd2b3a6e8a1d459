"""Setting up a login node that has no tmux."""

NO_TMUX = "/nowhere/tmux"


def test_provision_suggests_slurm_and_then_needs_no_tmux(sandbox, pm, project):
    sandbox.add_login_node(runner=None, tmux=NO_TMUX)
    suggestion = "orca-ctl config set -n hpc runner slurm"
    assert suggestion in pm.ctl("provision", "-n", "hpc", code=3).stderr
    assert not sandbox.cluster.calls("sbatch")

    pm.ctl(*suggestion.split()[1:])
    done = pm.ctl_json("provision", "-n", "hpc", cwd=project)
    assert (done["runner"], done["suggested_runner"]) == ("slurm", None)
    assert "jobs go to Slurm" in pm.ctl("status", "-n", "hpc").stdout
    assert "NO_SUCH_SESSION" in pm.ctl("stop", "-n", "hpc", "nobody", code=None).stderr
