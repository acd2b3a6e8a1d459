"""Which coding agent a process is, and which of them are among our own ancestors."""

import os
from collections.abc import Sequence
from contextlib import suppress

from node_agent.protocol.backends import SPECS
from node_agent.system.process import processes

TERMINAL, SCRIPT, CUSTOM = "terminal", "script", "custom"

# The programs by which each harness is known, the usual one first.
EXECUTABLES = {name: spec.programs for name, spec in SPECS.items() if spec.programs}
BACKENDS = tuple(SPECS)
HOSTS = (*EXECUTABLES, "hermes", TERMINAL, SCRIPT)
# Release 0.1 did not know these, so a policy or a `custom` command from then does not expect them.
NEWER = frozenset({"opencode", "gemini"})

_ALIASES = {alias: name for name, spec in SPECS.items() for alias in spec.aliases}
_BY_EXECUTABLE = {program: name for name, known in EXECUTABLES.items() for program in known}
# Where a harness is installed under a file name that says nothing: a version, or cli.js.
_BY_DIRECTORY = {
    **{part: name for name, spec in SPECS.items() for part in spec.install_paths},
    "/hermes.app/": "hermes",
    "/.hermes/hermes-agent/": "hermes",
}
# An agent's program run as a server that outlives, or never had, a conversation.
_SERVICES = {"app-server", "daemon", "exec-server", "mcp", "mcp-server", "--chrome-native-host"}
_INTERPRETERS = ("node", "nodejs", "bun", "python")
_OPTIONS_WITH_A_VALUE = ("-r", "--require", "--import", "--loader", "--env-file", "-W", "-X")
_OPTIONS_WITHOUT_A_SCRIPT = ("-e", "--eval", "-p", "--print", "-c", "-m")


def canonical(name: str) -> str:
    """Return the usual spelling of a harness's or backend's name."""
    folded = name.strip().lower()
    return _ALIASES.get(folded, folded)


def of_program(path: str) -> str | None:
    """Return the harness that an executable's path belongs to, if any."""
    folded = path.lower()
    stem = os.path.basename(folded).removesuffix(" (deleted)")  # Linux, after an upgrade.
    for suffix in (".js", ".mjs", ".cjs", ".exe"):
        stem = stem.removesuffix(suffix)
    if stem in _BY_EXECUTABLE:
        return _BY_EXECUTABLE[stem]
    return next((name for part, name in _BY_DIRECTORY.items() if part in folded), None)


def of_process(executable: str, argv: Sequence[str]) -> str | None:
    """Return a process's harness, judged only by its program or the script that it interprets."""
    programs = [executable, *argv[:1]]
    if any(_is_interpreter(program) for program in programs):
        programs += _script(argv[1:])
    return next(filter(None, map(of_program, programs)), None)


def chain() -> list[str]:
    """Return every harness among this process's ancestors, nearest first."""
    found = (of_process(*_program(pid)) for pid in _ancestors(os.getpid()))
    return [name for name in dict.fromkeys(found) if name]


def sessions() -> list[int]:
    """Return the pids of this user's coding agents, without the helpers that those start."""
    programs = {pid: _program(pid) for pid in processes.pids() if _is_ours(pid)}
    agents = {pid for pid, program in programs.items() if of_process(*program) in EXECUTABLES}
    services = {pid for pid in agents if set(programs[pid][1][1:3]) & _SERVICES}
    return [pid for pid in agents - services if agents.isdisjoint(_ancestors(pid))]


def pm_chain() -> list[str]:
    """Like `chain`, but a caller with no harness above it is a `terminal` or a `script`.

    That also follows a chain of `NEWER` harnesses alone, for a policy that does not name them.
    """
    found = chain()
    if NEWER.issuperset(found):
        found.append(TERMINAL if _is_at_a_terminal() else SCRIPT)
    return found


def _is_at_a_terminal() -> bool:
    if "ORCA_JOB_ID" in os.environ:  # The terminal of a job has no person at it.
        return False
    try:
        os.close(os.open("/dev/tty", os.O_RDONLY | os.O_NONBLOCK))
    except OSError:
        return False
    return True


def _is_interpreter(program: str) -> bool:
    return os.path.basename(program).lower().rstrip("0123456789.") in _INTERPRETERS


def _script(arguments: Sequence[str]) -> list[str]:
    words = iter(arguments)
    for word in words:
        if word in _OPTIONS_WITHOUT_A_SCRIPT:
            break
        if word in _OPTIONS_WITH_A_VALUE:
            next(words, None)
        elif not word.startswith("-"):
            return [word]
    return []


def _ancestors(pid: int) -> list[int]:
    found: list[int] = []
    while (pid := _parent(pid)) and pid not in found:
        found.append(pid)
    return found


def _parent(pid: int) -> int:
    if processes.HAS_PROC:
        process = processes.look(pid)
        return process.parent if process else 0
    import psutil

    # Only the parent is asked for: macOS tells little else of `login`, which is root's.
    with processes.unless_unreadable():
        return psutil.Process(pid).ppid()
    return 0


def _program(pid: int) -> tuple[str, list[str]]:
    """Return a process's executable and arguments, as far as we may see them."""
    executable = ""
    if processes.HAS_PROC:
        with suppress(OSError):
            executable = os.readlink(f"/proc/{pid}/exe")
    else:
        import psutil

        with processes.unless_unreadable():
            executable = psutil.Process(pid).exe()
    return executable, processes.arguments(pid)


def _is_ours(pid: int) -> bool:
    """Return whether this user owns the process.

    Ask this first: reading the arguments of someone's process that is stuck in a driver can hang.
    """
    return processes.user_id(pid) == os.getuid()
