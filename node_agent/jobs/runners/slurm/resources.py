"""From a launch's options and the node's settings to the arguments of sbatch."""

import math
import signal

from node_agent.protocol.config import SlurmSettings
from node_agent.protocol.jobs import DEFAULT_GRACE_SECONDS, LaunchOptions
from node_agent.protocol.slurm import parse_memory

# What Slurm sends ahead of its time limit, so that the grace period does not hang on KillWait.
TIME_WARNING = signal.SIGUSR2
# For passing the warning on, and for recording the end.
_SPARE_SECONDS = 5
# Slurm counts in minutes, and may warn a minute early. That is too coarse for a limit this short.
_LONGEST_OWN_LIMIT = 240
_START_SECONDS = 20


def own_time_limit(seconds: float | None, grace: float = DEFAULT_GRACE_SECONDS) -> float | None:
    """Return the time limit if we keep it ourselves, or None if that is left to Slurm.

    Slurm's limit includes the grace period, which must not eat up most of it.
    """
    return seconds if seconds and seconds <= max(_LONGEST_OWN_LIMIT, 2 * grace) else None


def arguments(options: LaunchOptions, priority: int, defaults: SlurmSettings) -> list[str]:
    """Return the arguments in rising order of precedence, since sbatch takes the last of each."""
    chosen = {
        "gres": options.gpus and f"gpu:{options.gpus}",
        "cpus-per-task": options.cpus,
        "mem": options.memory and f"{parse_memory(options.memory)}M",
        "nice": -priority,
    }
    return [
        *of_defaults(defaults),
        *(f"--{flag}={value}" for flag, value in chosen.items() if value),
        *time_arguments(options.time_limit_seconds(), defaults.grace_seconds),
        *options.sbatch,
    ]


def of_defaults(defaults: SlurmSettings) -> list[str]:
    named = {"partition": defaults.partition, "account": defaults.account, "qos": defaults.qos}
    return [*(f"--{flag}={value}" for flag, value in named.items() if value), *defaults.sbatch]


def for_worker(memory_bytes: int, defaults: SlurmSettings) -> list[str]:
    """Ask for a worker's memory budget, unless the node's settings say how much to ask for."""
    is_set = any(argument.startswith("--mem") for argument in defaults.sbatch)
    memory = [f"--mem={math.ceil(memory_bytes / (1 << 20))}M"] if memory_bytes else []
    return of_defaults(defaults) + ([] if is_set else memory)


def time_arguments(seconds: float | None, grace: float = DEFAULT_GRACE_SECONDS) -> list[str]:
    ahead = grace + _SPARE_SECONDS
    if own := own_time_limit(seconds, grace):
        return [f"--time={math.ceil((_START_SECONDS + own + ahead) / 60)}"]
    warning = f"--signal=B:{TIME_WARNING.name.removeprefix('SIG')}@{ahead:g}"
    # No time is added, or a job that asks for its partition's maximum would never start.
    return [warning, f"--time={math.ceil(seconds / 60)}"] if seconds else [warning]
