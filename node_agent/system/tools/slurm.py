"""Running Slurm's programs. Only their text formats are used, since the JSON changes yearly."""

from collections.abc import Sequence

from node_agent.protocol.errors import TOOL_FAILED, TOOL_MISSING, OrcaError, this_machine
from node_agent.protocol.slurm import SLURM_UNREACHABLE
from node_agent.system.process import login, programs
from node_agent.system.process.programs import Finished

# Some sites allow their controller 100 s for one answer.
_SECONDS = 110
_NO_CONNECTION = "Unable to contact slurm controller"
_NO_ANSWER = (
    "Socket timed out",
    "Zero Bytes were transmitted",
    "Unexpected missing socket",
    # What `scontrol update` and `scontrol release` say if the controller is down.
    "Unexpected message received",
)

_PASSED_ON = ("PATH", "LD_LIBRARY_PATH")
# These describe one host, and a job runs on another.
_OF_THIS_HOST = ("ORCA_HOST_ID", "ORCA_CLUSTER", "TMPDIR", "XDG_RUNTIME_DIR")
# A secret, and what would undo the options that sbatch gets from us.
_LEFT_OUT = (
    "SLURM_JWT",
    "SLURM_CLUSTERS",
    "SBATCH_CLUSTERS",
    "SBATCH_ARRAY_INX",
    "SBATCH_ERROR",
    "SBATCH_EXPORT",
    "SBATCH_GET_USER_ENV",
    "SBATCH_SIGNAL",
    "SBATCH_WAIT",
)


class Slurm:
    """Slurm's programs, and the only variables that they get.

    Slurm stores all of sbatch's variables, and `SQUEUE_*` can hide a job, so most are left out.
    """

    def __init__(self, variables: dict[str, str]) -> None:
        self.variables = variables

    @classmethod
    def from_login(cls, shell_init: str | None) -> "Slurm":
        """Find Slurm as the user's login shell does, after `shell_init`."""
        variables = {k: v for k, v in login.seed().items() if k not in _OF_THIS_HOST}
        for name, value in login.environment(shell_init).items():
            is_needed = name in _PASSED_ON or name.startswith(("SLURM_", "SBATCH_"))
            if is_needed and name not in _LEFT_OUT:
                variables[name] = value
        return cls(variables)

    def find(self, program: str) -> str | None:
        return programs.find(program, self.variables.get("PATH", ""))

    def require(self, program: str) -> str:
        if found := self.find(program):
            return found
        raise TOOL_MISSING(
            f"{program} was not found on {this_machine()}, whose runner is slurm",
            "Put Slurm on the PATH in your login profile, or in the node's shell_init.",
        )

    def run(
        self, program: str, arguments: Sequence[str], *, stdin: str = "", timeout: float = _SECONDS
    ) -> Finished:
        """Run a program to its end. Raise SLURM_UNREACHABLE if the controller did not answer it.

        That error's detail `may_have_acted` is False only if no connection was made.
        """
        argv = [self.require(program), *arguments]
        # Without this, squeue cuts the list of an array's pending tasks at 64 characters.
        env = self.variables | {"SLURM_BITSTR_LEN": "0"} if program == "squeue" else self.variables
        try:
            done = programs.run(argv, timeout=timeout, env=env, cwd="/", stdin=stdin.encode())
        except OrcaError as hang:
            raise _unreachable(hang.message, may_have_acted=True) from None
        said = done.stderr_text if done.exit_code else ""
        if _NO_CONNECTION in said or any(words in said for words in _NO_ANSWER):
            raise _unreachable(said, may_have_acted="(connect failure)" not in said)
        return done

    def ask(self, program: str, arguments: Sequence[str], timeout: float = _SECONDS) -> str:
        """Return what a program prints, or raise if it fails."""
        done = self.run(program, arguments, timeout=timeout)
        if done.exit_code:
            raise TOOL_FAILED(f"{program} failed: {done.stderr_text}", "Try it on the login node.")
        return done.stdout.decode(errors="replace")

    def config(self, timeout: float = _SECONDS) -> dict[str, str]:
        """Return the controller's settings, such as `ClusterName` and `SLURM_VERSION`."""
        lines = self.ask("scontrol", ["show", "config"], timeout).splitlines()
        pairs = (line.partition("=") for line in lines)
        return {key.strip(): value.strip() for key, equals, value in pairs if equals}


def _unreachable(said: str, *, may_have_acted: bool) -> OrcaError:
    return SLURM_UNREACHABLE(
        f"Slurm did not answer: {said.splitlines()[-1]}",
        "Try again when `scontrol ping` says that the controller is up.",
        may_have_acted=may_have_acted,
    )
