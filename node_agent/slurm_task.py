"""The entry point of every Slurm job that we submit. It runs on a compute node."""

import os
import sys

from node_agent.queue.slurm import task
from node_agent.system import failures


def run(batch_id: str, name: str) -> None:
    try:
        exit_code = task.run(batch_id, name)
    except Exception as error:
        # This goes to Slurm's output file, which `status` quotes for a job that did not start.
        print(failures.explain(error).message, file=sys.stderr, flush=True)
        exit_code = 1
    os._exit(exit_code)
