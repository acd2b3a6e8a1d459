"""What is known of a job that Slurm runs, and the options that only Slurm takes."""

import math
import re
import shlex
from typing import Literal

from msgspec import Struct

from node_agent.protocol.errors import USAGE, Code, Exit

# Why Slurm ended a job that did not end by itself.
Cause = Literal[
    "time_limit", "out_of_memory", "node_failure", "preemption", "cancellation", "requeue"
]
# After these, Slurm may run the same job again.
MAY_BE_REQUEUED = ("preemption", "node_failure", "requeue")

SLURM_REFUSED = Code("SLURM_REFUSED", Exit.REFUSED, "sbatch refused the job. Nothing is left.")
SLURM_UNREACHABLE = Code(
    "SLURM_UNREACHABLE", Exit.PRECONDITION, "Slurm's controller did not answer."
)

_MIB_IN = {"k": 1 / 1024, "m": 1, "g": 1024, "t": 1024 * 1024}
# The options of sbatch that we set or depend on, and what to do instead.
_RESERVED = {
    ("--job-name", "-J"): "The job is named after its session.",
    ("--array", "-a"): "Use --each.",
    ("--output", "-o", "--error", "-e", "--open-mode"): "Use --log.",
    ("--chdir", "-D"): "Use --workdir.",
    ("--export", "--export-file", "--get-user-env"): "Use --env. The job has your login's too.",
    ("--wrap",): "Give the command after --.",
    ("--signal",): "The job gets TERM ahead of its time limit.",
    ("--clusters", "--cluster", "-M"): "Make a login node of that cluster a node of its own.",
    ("--wait", "-W"): "Use orca-ctl wait.",
    ("--quiet", "-Q", "--test-only", "--help", "-h", "--usage", "--version", "-V"): "Leave it out.",
}
# The usual options that need a value. A site's plugins add more, so sbatch judges the rest.
_NEEDS_A_VALUE = (
    r"-[AbcCdGLnNpqtwx]|--(account|begin|comment|constraint|cpus-per-task|dependency|exclude|gpus"
    r"|gres|mail-type|mail-user|mem|nodelist|nodes|ntasks|partition|qos|reservation|time)"
)
# Like `-p short` or `--qos=low --time=5`, but not `--comment=two words`.
_SEVERAL_ARGUMENTS = r"-[\w-]+\s|-.*\s--?[a-zA-Z]"


class SlurmInfo(Struct, kw_only=True):
    """What Slurm has to do with a job, an entry or a sweep."""

    # As squeue shows it: `41`, or `41_7` for a task of an array. A sweep has its arrays' ids.
    job_id: str | None = None
    # The compute node, once the job has started.
    node: str | None = None
    # Why it is pending, in Slurm's own word: `Resources`, `Priority`, `PartitionTimeLimit`, ...
    reason: str | None = None
    ended_by: Cause | None = None
    # The state is `unknown` only because Slurm does not answer. `wait` goes on meanwhile.
    is_unreachable: bool = False


def parse_memory(text: str) -> int:
    """Return the MiB in `512M`, `1.5G` or `16GiB`."""
    found = re.fullmatch(r"(\d{1,12}(?:\.\d+)?) ?(?:([kmgt])(?:i?b)?)?", text.strip().lower())
    if found is None or not float(found[1]):
        raise USAGE(f"{text[:40]!r} is not an amount of memory", "Write it like 512M or 16G.")
    if not found[2]:  # sbatch would read MiB, and a job that meant GiB would die after its wait.
        raise USAGE(f"--memory {found[1]} has no unit", f"Write {found[1]}G or {found[1]}M.")
    return math.ceil(float(found[1]) * _MIB_IN[found[2]])


def check_sbatch_arguments(arguments: list[str]) -> None:
    """Refuse arguments for sbatch that are mistyped, or would take the job out of our hands."""
    for before, argument in zip(["", *arguments], arguments, strict=False):
        may_be_a_value = re.fullmatch(r"--[\w-]+|-\w", before)
        if argument == "--" or not (argument.startswith("-") or may_be_a_value):
            raise USAGE(
                f"{argument[:80]!r} is not an option of sbatch",
                "Write it like --sbatch=--partition=gpu, and repeat --sbatch for each.",
            )
        flag = flag_of(argument)
        for flags, hint in _RESERVED.items():
            # sbatch also takes the start of a long option.
            if flag in flags or (len(flag) > 4 and any(one.startswith(flag) for one in flags)):
                raise USAGE(f"sbatch cannot be given {flag}", hint)
        if re.match(_SEVERAL_ARGUMENTS, argument):
            apart = shlex.join(f"--sbatch={word}" for word in argument[:200].split())
            raise USAGE(
                f"sbatch would take {argument[:80]!r} for one argument",
                f"Give each by itself, in slurm.sbatch too: {apart}",
            )
    for flag, *values in split_options(arguments):
        if not values and re.fullmatch(_NEEDS_A_VALUE, flag):
            raise USAGE(
                f"sbatch's {flag} lacks its value",
                f"Each --sbatch takes one argument: --sbatch={flag} --sbatch=VALUE",
            )


def split_options(arguments: list[str]) -> list[list[str]]:
    """Group arguments by option: `-p gpu --hold` gives `-p gpu` and `--hold`."""
    options: list[list[str]] = []
    for argument in arguments:
        if options and not re.match(r"-\D", argument):
            options[-1].append(argument)
        else:
            options.append([argument])
    return options


def flag_of(argument: str) -> str:
    """Return `--time` for `--time=5`, and `-t` for `-t5`."""
    return re.split("[= ]", argument)[0] if argument.startswith("--") else argument[:2]
