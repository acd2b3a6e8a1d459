"""From a launch's options and the node's settings to the arguments of sbatch."""

import math
import signal

from node_agent.protocol.config import SlurmSettings
from node_agent.protocol.jobs import DEFAULT_GRACE_SECONDS, LaunchOptions
from node_agent.protocol.slurm import flag_of, parse_memory, split_options

# What Slurm sends ahead of its time limit, so that the grace period does not hang on KillWait.
TIME_WARNING = signal.SIGUSR2
# For passing the warning on, and for recording the end.
_SPARE_SECONDS = 5
# Slurm counts in minutes, and may warn a minute early. That is too coarse for a limit this short.
_LONGEST_OWN_LIMIT = 240
_START_SECONDS = 20

# Ways to ask for one thing. sbatch does not take the last of them, but refuses or adds them up.
_MEMORY_FLAGS = ("--mem", "--mem-per-cpu", "--mem-per-gpu")
_GPU_FLAGS = ("--gpus", "-G", "--gpus-per-node", "--gpus-per-socket", "--gpus-per-task")
# sbatch refuses these for a job that has no GPU.
_PER_GPU_FLAGS = ("--cpus-per-gpu", "--mem-per-gpu", "--ntasks-per-gpu")
_CPU_FLAGS = ("--cpus-per-task", "-c", "--cpus-per-gpu")
_WIDTH_FLAGS = ("--nodes", "-N", "--ntasks", "-n", "--ntasks-per-node", "--exclusive")
_ANY_GPU_FLAGS = ("--gres", *_GPU_FLAGS, *_PER_GPU_FLAGS)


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
        *_without(of_defaults(defaults), _replaced_by(options)),
        *(f"--{flag}={value}" for flag, value in chosen.items() if value),
        *time_arguments(options.time_limit_seconds(), defaults.grace_seconds),
        *options.sbatch,
    ]


def of_defaults(defaults: SlurmSettings) -> list[str]:
    named = {"partition": defaults.partition, "account": defaults.account, "qos": defaults.qos}
    return [*(f"--{flag}={value}" for flag, value in named.items() if value), *defaults.sbatch]


def for_worker(memory_bytes: int, defaults: SlurmSettings) -> list[str]:
    """Ask for a worker's memory budget, unless the node's settings say how much to ask for."""
    is_set = any(flag_of(argument) in _MEMORY_FLAGS for argument in defaults.sbatch)
    memory = [f"--mem={math.ceil(memory_bytes / (1 << 20))}M"] if memory_bytes else []
    return of_defaults(defaults) + ([] if is_set else memory)


def smallest(defaults: SlurmSettings) -> list[str]:
    """Return the node's defaults without those that ask for GPUs, memory or more than one CPU."""
    sizes = [*_ANY_GPU_FLAGS, *_MEMORY_FLAGS, *_CPU_FLAGS, *_WIDTH_FLAGS]
    return _without(of_defaults(defaults), sizes)


def time_arguments(seconds: float | None, grace: float = DEFAULT_GRACE_SECONDS) -> list[str]:
    ahead = grace + _SPARE_SECONDS
    if own := own_time_limit(seconds, grace):
        return [f"--time={math.ceil((_START_SECONDS + own + ahead) / 60)}"]
    warning = f"--signal=B:{TIME_WARNING.name.removeprefix('SIG')}@{ahead:g}"
    # No time is added, or a job that asks for its partition's maximum would never start.
    return [warning, f"--time={math.ceil(seconds / 60)}"] if seconds else [warning]


def _replaced_by(options: LaunchOptions) -> list[str]:
    """List the flags among the node's defaults that must give way to a launch's own."""
    given = set(map(flag_of, options.sbatch))
    replaced: list[str] = []
    if options.memory or given.intersection(_MEMORY_FLAGS):
        replaced += _MEMORY_FLAGS
    if options.cpus or given.intersection(_CPU_FLAGS):
        replaced += _CPU_FLAGS
    if options.gpus is not None:
        replaced += _GPU_FLAGS if options.gpus else _ANY_GPU_FLAGS
    return replaced


def _without(arguments: list[str], flags: list[str]) -> list[str]:
    kept = (option for option in split_options(arguments) if flag_of(option[0]) not in flags)
    return [argument for option in kept for argument in option]
