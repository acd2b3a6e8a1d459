"""The node's side of `doctor`."""

import os
import time
from contextlib import suppress

from node_agent.events import notify_process, notifying, places
from node_agent.protocol.backends import DEFAULT_BACKEND, SPECS, BackendSpec
from node_agent.protocol.config import suggest_slurm
from node_agent.protocol.dispatch import NO_SHA
from node_agent.protocol.doctor import Clock, Clone, Examine, Finding, SendTest
from node_agent.protocol.errors import TOOL_FAILED, TOOL_MISSING, OrcaError
from node_agent.protocol.repos import Repo
from node_agent.system import config
from node_agent.system.config import added_backends, policy
from node_agent.system.context import Context
from node_agent.system.process import login, programs
from node_agent.system.store import host, paths
from node_agent.system.tools import gpus, keychain, logind, versions
from node_agent.system.tools.checkup import SECONDS, Checkup
from node_agent.system.tools.tmux import Tmux
from node_agent.workers import orca_app
from node_agent.workers.agents import secrets
from node_agent.workers.agents.providers import has_key, provider_names
from node_agent.workers.repos import clones
from node_agent.workers.sandbox import checking_up


def clock(request: Clock, context: Context) -> float:
    return time.time()


def examine(request: Examine, context: Context) -> list[Finding]:
    checkup, settings = Checkup(), context.settings
    checkup.python()
    uses_slurm = False
    with suppress(OrcaError):  # The check of the config says why.
        uses_slurm = config.uses_slurm(settings)
    if uses_slurm:
        from node_agent.handlers import slurm_checkup

        slurm_checkup.examine(checkup, settings)
    elif checkup.program("tmux", [settings.tmux or "tmux", "-V"]):
        with checkup.checking("tmux", "Try `tmux ls` there."):
            Tmux(settings.tmux).panes()
    if checkup.program("git", ["git", "--version"], matters=bool(request.clones)):
        for clone in request.clones:
            _check_origin(checkup, clone, context)
    checkup.file_locks(host.state_dir())
    with checkup.checking("config", "Correct the file."):
        config.node_config(settings)
        policy.Rules(config.node_config_dir(settings), settings.name)
        checking_up.check(checkup, request.sandbox_settings, settings)
    with checkup.checking("shell", "Make a login shell, and `shell_init`, run without asking."):
        env = _check_login(checkup, context)
        if not uses_slurm and programs.find("sbatch", env["PATH"]):
            checkup.ok("runner", f"tmux, though {suggest_slurm(settings.name)}")
        _check_agents(checkup, env, context)
    if not uses_slurm:
        _check_machine(checkup, context)
    with checkup.checking("notify", "Correct notify_command.", matters=False):
        _check_notifications(checkup, context)
    return checkup.findings


def _check_machine(checkup: Checkup, context: Context) -> None:
    """Check what matters only where jobs run on the node itself."""
    with checkup.checking("logout", "See KillUserProcesses in `man logind.conf`.", matters=False):
        _check_logout(checkup)
    if gpus.find_program():
        with checkup.checking("gpus", "Run nvidia-smi there: --gpus needs it.", matters=False):
            _check_gpus(checkup, context)
    with checkup.checking("ORCA app", "Start it, if it should show the workers.", matters=False):
        if orca_app.is_installed():
            orca_app.require_running()
            checkup.ok("ORCA app", "it is running")


def send_test(request: SendTest, context: Context) -> list[Finding]:
    checkup, settings = Checkup(), context.settings
    change = f"orca-ctl config set -n {settings.name} notify_command CMD"
    with checkup.checking("notify", f"Try the command there, and correct it: {change}"):
        if (command := notify_process.command_in(settings)) is None:
            raise TOOL_MISSING("no test was sent, because notify_command is not set", change)
        notify_process.note_settings(settings)
        notifying.send_test(command, settings)
        checkup.ok("notify", "a test was sent")
    return checkup.findings


def _check_notifications(checkup: Checkup, context: Context) -> None:
    try:
        if notify_process.command_in(context.settings) is None:
            return
    except OrcaError:
        return  # The check of the config has said what is wrong with it.
    records = [notifying.read_deliveries(journal) for journal in places.everywhere()]
    fix = f"Correct it, then: orca-ctl doctor -n {context.settings.name} --test-notify"
    for done in (failed := [done for done in records if done.failure]):
        lost = f"; messages given up: {done.given_up:,}" * bool(done.given_up)
        message = f"notify_command failed at {done.failed_at}: {done.failure}{lost}"
        checkup.warn("notify", message, fix)
    if not failed:
        sent_at = max(done.sent_at or "" for done in records)
        since = f"last succeeded at {sent_at}" if sent_at else "is set, and has not run yet"
        checkup.ok("notify", f"notify_command {since}")


def _check_login(checkup: Checkup, context: Context) -> dict[str, str]:
    """Log in as a worker would, and return its environment."""
    found = login.fresh(context.settings.shell_init, refresh=True)
    notices = login.notices(found)
    for message, fix in notices:
        checkup.warn("shell", message, fix)
    if not notices:
        checkup.ok("shell", f"{login.seed()['SHELL']} logs in, with umask {found.limits.umask:03o}")
    return found.variables


def _check_origin(checkup: Checkup, wanted: Clone, context: Context) -> None:
    fix = (
        "Give that account access to origin, or send commits from the PM: "
        f"orca-ctl config set -n {context.settings.name} git_source pm"
    )
    with checkup.checking("origin", fix):
        clone = clones.open_clone(Repo(wanted.key, wanted.root, "main", NO_SHA, "pm"), context)
        if wanted.git_source == "pm":
            checkup.ok("origin", f"not needed: {clone.root} gets its commits from the PM")
            return
        done = clone.git.attempt("ls-remote", "origin", "HEAD", timeout=SECONDS)
        if done.exit_code:
            reason = done.stderr_text.partition("\n")[0]
            raise TOOL_FAILED(f"{clone.root} cannot reach {wanted.key}: {reason}")
        checkup.ok("origin", f"{clone.root} reaches {wanted.key}")


def _check_agents(checkup: Checkup, env: dict[str, str], context: Context) -> None:
    providers = []
    for name in provider_names(context.settings):
        with checkup.checking("provider", "Correct the file."):
            providers.append((name, secrets.load_provider(name, context.settings)))
    for name, provider in providers:
        if os.stat(provider.path).st_mode & 0o077:
            checkup.warn("provider", f"others may read {name}'s key", f"chmod 600 {provider.path}")
    added, mistakes = added_backends.read(context.settings)
    for mistake in mistakes:
        checkup.warn("backends", mistake.message, mistake.hint)
    before = len(checkup.findings)
    for name, backend in (SPECS | added).items():
        if program := programs.find_any(backend.programs, env["PATH"]):
            keyed = [key for key, _ in providers if has_key(key, backend, context.settings)]
            with checkup.checking(name, backend.install_hint, matters=False):
                _check_agent(checkup, backend, program, keyed, env, context)
        elif name in added:
            missing = login.not_found(backend.programs[0], context.settings.name)
            checkup.warn(name, missing, backend.install_hint)
    if len(checkup.findings) == before:
        fix = DEFAULT_BACKEND.install_hint
        checkup.warn("agents", "none is installed: it can run only jobs and custom workers", fix)


def _check_agent(
    checkup: Checkup,
    backend: BackendSpec,
    program: str,
    providers: list[str],
    env: dict[str, str],
    context: Context,
) -> None:
    name, own_login = backend.name, backend.login
    if own_login is None:
        checkup.ok(name, f"at {program}; its login cannot be checked")
        return

    def ask(*words: str) -> programs.Finished:
        return programs.run([program, *words], timeout=SECONDS, env=env, cwd=paths.home())

    version = ask("--version")
    if version.exit_code:
        raise TOOL_FAILED(f"{program} does not start: {version.stderr_text}")
    found = version.text.partition("\n")[0]
    if name in versions.MINIMUM and versions.is_too_old(name, found):
        raise TOOL_FAILED(versions.shortfall(name, program, found), "Update it there.")
    keys = f"; providers: {', '.join(providers)}" if providers else ""
    if own_login.check:
        is_logged_in = ask(*own_login.check).exit_code == 0  # What it prints may name the account.
    else:
        files = map(os.path.expanduser, backend.login_paths)
        is_logged_in = backend.has_key_in(env) or any(map(os.path.isfile, files))
    uses_keychain = own_login.without_keychain is not None
    is_locked_here = uses_keychain and keychain.is_locked_here()
    if is_logged_in and is_locked_here:  # So its login is not in the keychain.
        checkup.ok(name, f"{found}, logged in{keys}")
    elif uses_keychain and keychain.is_locked_for_workers(context.settings.tmux):
        checkup.warn(
            name,
            f"{found} has no login as a worker: the macOS keychain is locked for tmux{keys}",
            "Start the tmux server from a terminal on the Mac's own desktop; or "
            f"{own_login.without_keychain}.",
        )
    elif is_logged_in:
        checkup.ok(name, f"{found}, logged in{keys}")
    elif is_locked_here:
        unseen = "its login cannot be checked over ssh, but workers can read the keychain"
        checkup.ok(name, f"{found}; {unseen}{keys}")
    elif providers:
        checkup.ok(name, f"{found}, for --api-provider {' or '.join(providers)} (no own login)")
    else:
        fix = f"Run `{own_login.command}` there, or give the node a provider's settings file."
        checkup.warn(name, f"{found} is not logged in, and no provider has a key for it", fix)


def _check_gpus(checkup: Checkup, context: Context) -> None:
    found = gpus.read(config.node_config(context.settings).gpus.idle_memory_mib)
    checkup.ok("gpus", f"nvidia-smi lists {len(found)}")
    for gpu in found:
        if gpu.problem:
            fix = "No job gets this card, and the others are named by UUID. See nvidia-smi there."
            checkup.warn("gpus", f"GPU {gpu.index} is {gpu.problem}", fix)


def _check_logout(checkup: Checkup) -> None:
    user = login.seed()["USER"]
    kills = logind.kills_at_logout(user)
    if not kills:
        checkup.ok(
            "logout", f"{'no logind is there to end' if kills is None else 'systemd spares'} tmux"
        )
        return
    checkup.warn(
        "logout",
        "systemd ends tmux, and every job in it, at logout (KillUserProcesses)",
        f"Have KillExcludeUsers={user} put in /etc/systemd/logind.conf. Or start the server "
        "outside the login: loginctl enable-linger; systemd-run --user --scope tmux new -d",
    )
