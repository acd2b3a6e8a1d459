"""`doctor`: checking the PM's machine and its nodes. Nothing is installed or repaired."""

import time

from msgspec import convert

from controller import config, repository
from controller.archive.sources import build_id
from controller.link import installing
from controller.link.connection import Connection
from controller.state import outages
from node_agent.protocol.config import NodeEntry, SandboxSettings
from node_agent.protocol.dispatch import MAX_CLOCK_SKEW_SECONDS
from node_agent.protocol.doctor import Clock, Clone, Examine, Finding, SendTest
from node_agent.protocol.errors import BUILD_MISMATCH, OrcaError
from node_agent.protocol.repos import origin_key
from node_agent.system.config import policy
from node_agent.system.process import harness
from node_agent.system.store import paths
from node_agent.system.tools.checkup import SECONDS, Checkup, how_to_install


def examine_pm() -> list[Finding]:
    checkup = Checkup()
    checkup.python()
    checkup.program("ssh", ["ssh", "-V"])
    if checkup.program("git", ["git", "--version"], matters=False):
        with checkup.checking("origin", "Make `git fetch` work here unprompted.", matters=False):
            if (here := repository.find()) and here.origin_url:
                here.git("ls-remote", "origin", "HEAD", timeout=SECONDS)
                checkup.ok("origin", f"{here.root} reaches {here.key}")
    checkup.file_locks(paths.pm_state_dir())
    with checkup.checking("config", "Correct the file."):
        _check_config(checkup)
    with checkup.checking("policy", "Correct the file."):
        _check_policy(checkup)
    return checkup.findings


def _check_config(checkup: Checkup) -> None:
    def warn(text: str) -> None:
        checkup.warn("config", text.removeprefix("warning: "), "Correct the key, or remove it.")

    names = list(config.nodes())
    for name in names:
        config.entry(name, warn)
    if names:
        checkup.ok("config", f"{paths.config_file()} has {', '.join(names)}")
    else:
        checkup.warn("config", "no node is configured", "Run: orca-ctl provision -n HOST")


def _check_policy(checkup: Checkup) -> None:
    rules = policy.Rules(paths.config_dir(), "the PM")
    chain = rules.counted(harness.pm_chain())
    allowed = [b for b in harness.BACKENDS if all(b in rules.allowed_by(host) for host in chain)]
    with checkup.checking("policy", "", matters=False):
        rules.require_remote_dispatch()
        rules.check(chain, allowed[0] if allowed else harness.BACKENDS[0])
        checkup.ok("policy", f"{' < '.join(chain)} may dispatch {', '.join(allowed)}")


def examine_node(connection: Connection, entry: NodeEntry, test_notify: bool) -> list[Finding]:
    checkup, name = Checkup(), connection.endpoint.name
    may_install, connection.may_install = connection.may_install, False
    try:
        with checkup.checking("ssh", f"Try `ssh {connection.endpoint.alias} true`."):
            _examine(checkup, connection, entry, test_notify)
    finally:
        connection.may_install = may_install
    if not entry.enabled:
        fix = f"orca-ctl provision -n {name}"
        checkup.warn("config", f"{name} is not enabled, so it takes no workers", fix)
    if outages.misses(name) >= outages.LIMIT:
        checkup.warn("placement", "-n auto leaves it out", "It comes back once it answers.")
    return checkup.findings


def _examine(checkup: Checkup, connection: Connection, entry: NodeEntry, test_notify: bool) -> None:
    try:
        connection.call(Clock())
    except OrcaError as error:
        if not BUILD_MISMATCH.matches(error):
            raise
        _examine_without_build(checkup, connection, entry, error)
        return
    asked_at = time.time()
    their_time = connection.call(Clock())
    round_trip = time.time() - asked_at
    if connection.endpoint.alias:
        checkup.ok("ssh", f"{connection.endpoint.alias} answers in {round_trip * 1000:.0f} ms")
    checkup.ok("build", build_id())
    skew = their_time - asked_at - round_trip / 2
    if abs(skew) > MAX_CLOCK_SKEW_SECONDS:
        checkup.problem(
            "clock",
            f"{skew:+.0f} s from the PM's; a spawn allows {MAX_CLOCK_SKEW_SECONDS} s",
            "Turn on network time on both machines: timedatectl set-ntp true",
        )
    else:
        checkup.ok("clock", f"within {int(abs(skew)) + 1} s of the PM's")
    with checkup.checking("node", "Run it again with -v."):
        tested = connection.call(SendTest()) if test_notify else []
        sandbox = convert(config.defaults(), SandboxSettings, from_attributes=True)
        examined = connection.call(Examine(_clones(entry), sandbox))
        # The test has the latest word on notifications.
        checkup.findings += [one for one in examined if not (tested and one.check == "notify")]
        checkup.findings += tested


def _examine_without_build(
    checkup: Checkup, connection: Connection, entry: NodeEntry, missing: OrcaError
) -> None:
    if connection.endpoint.alias:
        checkup.ok("ssh", f"{connection.endpoint.alias} answers")
    message = f"{build_id()} is missing or damaged there, so most checks are left out"
    checkup.problem("build", message, missing.hint)
    with checkup.checking("python", "Install CPython 3.10 or later there."):
        found = installing.find_tools(connection.endpoint)
        checkup.ok("python", found.pop("python") or "")
        for name, path in found.items():
            if path:
                checkup.ok(name, f"at {path}")
            elif name != "tmux":
                checkup.problem(name, f"{name} was not found", how_to_install(name))
            elif not entry.tmux:  # Only the build can read the node's runner.
                message = "tmux was not found, which only a Slurm node can do without"
                checkup.warn(name, message, how_to_install(name))


def _clones(entry: NodeEntry) -> list[Clone]:
    """Return the clones that the config names, or this repository's for an old-style entry."""
    if not entry.projects and entry.remote_root and (here := repository.find()):
        return [Clone(here.key, entry.remote_root, here.project(entry).git_source)]
    return [
        Clone(origin_key(name), root, project.git_source)
        for name, project in entry.projects.items()
        if (root := project.remote_root or entry.remote_root)
    ]
