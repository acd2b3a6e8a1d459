"""The queue on a cluster, where Slurm does the waiting and no process of ours stays.

Whoever changes a batch also tells Slurm: a command on a login node, or a job as it ends. If that
process dies first, the next command finds what is due from the files.
"""
