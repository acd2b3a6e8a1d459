"""Finding out, by a trial run, how well this node can confine a worker."""

import sys

from msgspec import Struct

from node_agent.protocol.errors import OrcaError
from node_agent.protocol.sandbox import SANDBOX_UNAVAILABLE, SandboxLevel
from node_agent.system.process import programs
from node_agent.workers.sandbox import bubblewrap

_TRIAL_SECONDS = 30
_APPARMOR_SWITCH = "/proc/sys/kernel/apparmor_restrict_unprivileged_userns"
# A spawn asks twice. A bubblewrap that breaks afterwards starts nothing, so this risks nothing.
_seen_to_work: set[str] = set()


class Support(Struct, kw_only=True):
    """The best level that works here. Below `bubblewrap`, it says why and how to get that."""

    level: SandboxLevel | None = None
    bubblewrap: str = ""
    landlock_abi: int = 0
    problem: str = ""
    fix: str = ""

    def gaps(self) -> list[str]:
        """Return what this kernel lets through that the newest would stop at the same level."""
        from node_agent.workers.sandbox import landlock

        found = []
        if self.level == "landlock" and self.landlock_abi < landlock.SOCKET_FILES_ABI:
            found.append("reach the tmux and ssh sockets")
        if self.level == "landlock" and self.landlock_abi < landlock.SCOPES_ABI:
            found.append("signal your other processes")
        if self.landlock_abi < landlock.SCOPES_ABI:
            found.append("reach abstract sockets")
        return found


def find() -> Support:
    if sys.platform != "linux":
        return Support(
            problem="a sandbox needs Linux",
            fix="Use a Linux node; or spawn without one, and the agent's own permissions apply.",
        )
    from node_agent.workers.sandbox import landlock

    abi = landlock.abi()
    if (program := programs.find("bwrap")) is None:
        problem = "bubblewrap is not installed"
        fix = "Install the package `bubblewrap` there (apt, dnf or conda will do)."
    elif failure := _failure_of_trial(program):
        problem, fix = f"bubblewrap does not work ({failure})", _how_to_allow_namespaces()
    else:
        return Support(level="bubblewrap", bubblewrap=program, landlock_abi=abi)
    if abi < landlock.OLDEST_ABI:
        return Support(problem=f"{problem}, and Landlock is off or older than Linux 5.19", fix=fix)
    return Support(level="landlock", landlock_abi=abi, problem=problem, fix=fix)


def require(node: str, *, accepts_landlock: bool) -> Support:
    """Return the level that a worker gets, or refuse with the fix."""
    support = find()
    if support.level is None:
        raise SANDBOX_UNAVAILABLE(f"{node} cannot confine a worker: {support.problem}", support.fix)
    if support.level == "landlock" and not accepts_landlock:
        gaps = ", ".join(["change the modes of your files", *support.gaps()])
        raise SANDBOX_UNAVAILABLE(
            f"{node} has only the weaker level `landlock`, which you have not accepted: "
            f"{support.problem}",
            f"{support.fix}\nOr accept Landlock, under which a worker there can still {gaps}: "
            f"orca-ctl config set -n {node} sandbox_landlock true",
        )
    return support


def _failure_of_trial(program: str) -> str | None:
    if program in _seen_to_work:
        return None
    argv = [program, *bubblewrap.isolation(offline=True), "--", "/bin/sh", "-c", ":"]
    try:
        trial = programs.run(argv, timeout=_TRIAL_SECONDS, cwd="/", env={})
    except (OSError, OrcaError) as error:
        return str(error)
    if trial.exit_code:
        return trial.stderr_text
    _seen_to_work.add(program)
    return None


def _how_to_allow_namespaces() -> str:
    try:
        with open(_APPARMOR_SWITCH) as switch:
            is_apparmor = switch.read().strip() == "1"
    except OSError:
        is_apparmor = False
    if is_apparmor:
        return (
            "AppArmor forbids it user namespaces. As root, write /etc/apparmor.d/bwrap with "
            "`abi <abi/4.0>, profile bwrap /usr/bin/bwrap flags=(unconfined) { userns, }`, "
            "and run `systemctl reload apparmor`."
        )
    return (
        "It needs user namespaces. Root allows them with `sysctl user.max_user_namespaces=15000`; "
        "in a container, its seccomp and AppArmor profiles must allow them too."
    )
