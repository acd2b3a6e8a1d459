"""From a launch's options and the node's settings to the arguments of sbatch."""

import math
import signal

from node_agent.protocol.config import SlurmSettings
from node_agent.protocol.jobs import DEFAULT_GRACE_SECONDS, LaunchOptions
from node_agent.protocol.slurm import parse_memory

# What Slurm sends ahead of its time limit, so that the grace period does not hang on KillWait.
TIME_WARNING = signal.SIGUSR2
_WARNING_SECONDS = DEFAULT_GRACE_SECONDS + 5
# Slurm counts in minutes, and may warn a minute early. That is too coarse for a limit this short.
_LONGEST_OWN_LIMIT = 240
_START_SECONDS = 20


def own_time_limit(seconds: float | None) -> float | None:
    """Return the time limit if the supervisor keeps it, or None if that is left to Slurm."""
    return seconds if seconds and seconds <= _LONGEST_OWN_LIMIT else None


def arguments(options: LaunchOptions, priority: int, defaults: SlurmSettings) -> list[str]:
    """Return the arguments in rising order of precedence, since sbatch takes the last of each."""
    settings = {"partition": defaults.partition, "account": defaults.account, "qos": defaults.qos}
    chosen = {
        "gres": options.gpus and f"gpu:{options.gpus}",
        "cpus-per-task": options.cpus,
        "mem": options.memory and f"{parse_memory(options.memory)}M",
        "nice": -priority,
    }
    return [
        *(f"--{flag}={value}" for flag, value in settings.items() if value),
        *defaults.sbatch,
        *(f"--{flag}={value}" for flag, value in chosen.items() if value),
        *_time_arguments(options.time_limit_seconds()),
        *options.sbatch,
    ]


def _time_arguments(seconds: float | None) -> list[str]:
    if own := own_time_limit(seconds):
        return [f"--time={math.ceil((_START_SECONDS + own + _WARNING_SECONDS) / 60)}"]
    warning = f"--signal=B:{TIME_WARNING.name.removeprefix('SIG')}@{_WARNING_SECONDS:g}"
    # No time is added, or a job that asks for its partition's maximum would never start.
    return [warning, f"--time={math.ceil(seconds / 60)}"] if seconds else [warning]
