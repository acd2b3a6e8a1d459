"""What `doctor` checks on a node whose runner is Slurm."""

from node_agent.jobs.runners.slurm import resources
from node_agent.protocol.errors import TOOL_FAILED
from node_agent.protocol.frames import NodeSettings
from node_agent.protocol.slurm import check_sbatch_arguments
from node_agent.system import config
from node_agent.system.process import programs
from node_agent.system.tools.checkup import SECONDS, Checkup
from node_agent.system.tools.slurm import Slurm

_PROGRAMS = ("sbatch", "squeue", "scancel", "scontrol", "srun")


def examine(checkup: Checkup, settings: NodeSettings) -> None:
    with checkup.checking("slurm", "Try `scontrol ping` there."):
        slurm = Slurm.from_login(settings.shell_init)
        for program in _PROGRAMS:
            slurm.require(program)
        site = slurm.config(SECONDS)
        checkup.ok("slurm", f"{site.get('SLURM_VERSION')}, cluster {site.get('ClusterName')}")
        _check_defaults(checkup, slurm, settings)
    if not programs.find(settings.tmux or "tmux"):
        message = "it was not found here. Jobs need none, but a worker's compute node does"
        checkup.warn("tmux", message, "For workers, install it where compute nodes find it.")


def _check_defaults(checkup: Checkup, slurm: Slurm, settings: NodeSettings) -> None:
    """Ask whether a job with the node's defaults would be accepted. Nothing is submitted."""
    # Only a warning, because some sites refuse any job that lacks a time limit or a GPU.
    fix = f"See the partition and account in: orca-ctl config get -n {settings.name} slurm"
    with checkup.checking("sbatch", fix, matters=False):
        defaults = resources.of_defaults(config.node_config(settings).slurm)
        check_sbatch_arguments(defaults)
        trial = ["--test-only", *defaults]
        done = slurm.run("sbatch", trial, stdin="#!/bin/sh\n", timeout=SECONDS)
        if done.exit_code:
            raise TOOL_FAILED(f"it would refuse a job with no options: {done.stderr_text}")
        checkup.ok("sbatch", f"it would accept a job with {' '.join(defaults) or 'no options'}")
