"""The runner for a Slurm cluster: the supervisor runs in a batch job, on a compute node."""
