"""A job's login is the user's login, in real bash, zsh, fish, tcsh and dash."""

import pytest

from controller import OrcaError
from node_agent.system.process import login
from node_agent.system.process.shell import capture, interactive, proc_report
from tests.support import outside

GUARD = "case $- in *i*) ;; *) return ;; esac\n"
ADD_TOOLS = 'export PATH="$HOME/tools:$PATH"\n'
INTERACTIVE_ONLY = {
    "bash": (".bashrc", GUARD + ADD_TOOLS),
    "zsh": (".zshrc", ADD_TOOLS),
    "fish": (".config/fish/config.fish", "status is-interactive; and set -x PATH ~/tools $PATH\n"),
    "tcsh": (".tcshrc", 'if ($?prompt) setenv PATH "$HOME/tools:$PATH"\n'),
}
PROFILES = {"bash": ".profile", "dash": ".profile", "zsh": ".zprofile"}


def add_tool(machine, path, output="found"):
    machine.write(path, f"#!/bin/sh\necho {output}\n").chmod(0o755)


def log_in(machine, shell="bash", **options):
    with outside.environment(machine.env | {"SHELL": outside.program(shell)}):
        return login.fresh(**options)


def run(machine, command):
    return machine.ctl("run", "-n", "local", "--", command).stdout.strip()


@pytest.mark.parametrize("shell", INTERACTIVE_ONLY)
def test_the_path_of_an_interactive_login_comes_first(pm, shell):
    pm.write(*INTERACTIVE_ONLY[shell])
    assert log_in(pm, shell).variables["PATH"].startswith(f"{pm.home}/tools:{pm.home}/bin:")


def test_the_interactive_shell_is_asked_again_only_after_a_change(local):
    local.write(".profile", ". ~/.bashrc\n", append=True)
    local.write(".bashrc", GUARD + 'echo >> ~/asked\n. "$HOME/.nvm/nvm.sh"\n')
    local.write(".nvm/nvm.sh", 'PATH="$HOME/.nvm/$(cat ~/.nvm/alias/default):$PATH"\n')
    for version in ("v20", "v22"):
        add_tool(local, f".nvm/{version}/node", version)
        local.write(".nvm/alias/default", version)
        assert [run(local, "node") for _ in range(2)] == [version] * 2
    assert (local.home / "asked").read_text() == "\n\n"


def test_paths_are_remembered_and_keys_are_only_named(pm):
    pm.write(".bashrc", GUARD + "export VOLTA_HOME=~/volta ANTHROPIC_API_KEY=/sk-a/b LESS=-R\n")
    variables = log_in(pm).variables
    assert variables["VOLTA_HOME"] == f"{pm.home}/volta"
    assert not {"ANTHROPIC_API_KEY", "LESS", "TERM"} & variables.keys()
    (stored,) = pm.home.glob(".local/state/orca/hosts/*/interactive-login.json")
    assert "ANTHROPIC_API_KEY" in stored.read_text()
    assert "sk-a" not in stored.read_text()


def test_a_link_that_fnm_makes_for_one_shell_is_resolved(pm):
    add_tool(pm, "fnm/v22/bin/node")
    link = "~/fnm_multishells/$$"
    script = f"mkdir -p ~/fnm_multishells; ln -s ~/fnm/v22 {link}; PATH={link}/bin:$PATH\n"
    pm.write(".bashrc", GUARD + script)
    assert log_in(pm).variables["PATH"].startswith(f"{pm.home}/fnm/v22/bin:")


def test_a_profile_that_switches_shell_gets_that_shells_path(pm):
    pm.write(".profile", "[ -t 0 ] && exec zsh -l\n", append=True)
    pm.write(".zshrc", ADD_TOOLS)
    assert log_in(pm).variables["PATH"].startswith(f"{pm.home}/tools:")


def test_umask_limits_and_niceness_reach_jobs_and_runs(jobs):
    local = jobs.machine
    local.write(".profile", "umask 027; ulimit -Sn 321; renice -n 19 $$ >/dev/null\n", append=True)
    local.write(".bashrc", GUARD + "ulimit -Ss 4000\n")
    ask = "echo $(umask; ulimit -Sn; ulimit -Ss; nice)"
    job = jobs.launch("limits", ask, log_path="job.log")
    jobs.await_state("limits", "succeeded")
    assert jobs.output(job) == [run(local, ask)] == ["0027 321 4000 19"]
    assert (local.home / "job.log").stat().st_mode & 0o777 == 0o640


@pytest.mark.skipif(proc_report.command(3) is None, reason="needs Linux's /proc")
@pytest.mark.parametrize("shell", [*PROFILES, "fish"])
def test_cat_and_python_report_a_login_alike(pm, monkeypatch, shell):
    profile = (
        "umask 027; ulimit -Sn 321; ulimit -t 9999; renice -n 19 $$ >/dev/null\n"
        "export EMPTY= LINES_OF='a=b\nMax c\n' NOT_UTF8=\"$(printf '\\377')\"\n"
    )
    pm.write(PROFILES.get(shell, ".profile"), profile, append=True)
    pm.write(".config/fish/config.fish", "umask 027; ulimit -Sn 321; set -x EMPTY ''\n")
    with outside.environment(pm.env):
        seed = login.seed()
        by_cat = capture.log_in(outside.program(shell), seed, 60)
        monkeypatch.setattr(proc_report, "command", lambda fd: None)
        assert by_cat == capture.log_in(outside.program(shell), seed, 60)
    assert (by_cat.limits.umask, by_cat.limits.resources["RLIMIT_NOFILE"][0]) == (0o027, 321)
    assert by_cat.variables["EMPTY"] == ""


def test_a_login_keeps_exported_functions_and_survives_closed_descriptors(pm):
    pm.write(".profile", "module() { :; }; export -f module\n", append=True)
    assert "BASH_FUNC_module%%" in log_in(pm).variables
    closing = 'for fd in {3..99}; do eval "exec $fd>&-"; done\n'
    assert log_in(pm, shell_init=f"export SET=1; {closing}").variables["SET"] == "1"
    pm.write(".profile", closing, append=True)
    assert "BASH_FUNC_module%%" in log_in(pm).variables


def test_shell_init_adds_to_the_profiles_limits(pm):
    pm.write(".profile", "umask 027\n", append=True)
    limits = log_in(pm, shell_init="ulimit -Sn 123").limits
    assert (limits.umask, limits.resources["RLIMIT_NOFILE"][0]) == (0o027, 123)


@pytest.mark.parametrize("shell", PROFILES)
@pytest.mark.parametrize(
    "line",
    [
        "exec tmux",
        '[ -z "$TMUX" ] && exec tmux new-session -A -s main',
        'if [ -z "$TMUX" ]; then tmux attach || tmux new; exit; fi',
        "exec >~/login.log 2>&1",
        "read answer; cd /; trap 'exit 9' EXIT; false",
        "export LANG=C",
        "set -C",
    ],
)
def test_a_login_survives_what_a_profile_does(pm, shell, line):
    pm.write(PROFILES[shell], f"export BEFORE=1\n{line}\nexport AFTER='a\nb'\n", append=True)
    found = log_in(pm, shell)
    assert (found.variables["BEFORE"], found.variables["AFTER"], found.warning) == (
        "1",
        "a\nb",
        None,
    )
    assert not {"TMUX", "STY", "TERM", "LC_CTYPE"} & found.variables.keys()


@pytest.mark.parametrize("shell", INTERACTIVE_ONLY)
def test_an_interactive_shell_that_starts_tmux_still_gives_its_path(pm, shell):
    path, text = INTERACTIVE_ONLY[shell]
    starts = {"fish": "set -q TMUX; or exec tmux\n", "tcsh": "if (! $?TMUX) exec tmux\n"}
    pm.write(path, text + starts.get(shell, "exec tmux\n"))
    found = log_in(pm, shell)
    assert (found.variables["PATH"].split(":")[0], found.warning) == (f"{pm.home}/tools", None)


@pytest.mark.parametrize("shell", ["bash", "zsh"])
def test_a_profile_that_ends_the_shell_is_named_with_its_line(pm, shell):
    pm.write(PROFILES[shell], ". ~/site.sh\n", append=True)
    pm.write("site.sh", "export TOKEN=hunter2\necho no quota >&2; exit 1\n")
    with pytest.raises(OrcaError) as caught:
        log_in(pm, shell)
    assert caught.value.message.endswith(f"at line 2 of {pm.home}/site.sh, failed: no quota")


def test_an_interactive_shell_that_hangs_is_named_and_not_waited_for_again(pm, monkeypatch):
    monkeypatch.setattr(interactive, "_SECONDS", 2)
    pm.write(".bashrc", GUARD + "sleep 600\n")
    assert f"at line 2 of {pm.home}/.bashrc, did not finish" in log_in(pm).warning
    monkeypatch.setattr(capture, "_where_it_stops", None)
    assert "did not finish" in log_in(pm).warning


def test_a_job_and_a_run_say_when_the_interactive_part_is_missing(jobs):
    jobs.machine.write(".bashrc", GUARD + "exit 1\n")
    job = jobs.launch("warned", "echo ran")
    jobs.await_state("warned", "succeeded")
    warning, output = jobs.output(job)
    assert output == "ran"
    place = f"line 2 of {jobs.home}/.bashrc"
    assert place in warning
    assert place in jobs.machine.ctl("run", "-n", "local", "--", "true").stderr


def test_the_tmux_servers_umask_is_not_the_jobs(jobs):
    jobs.machine.sh("umask 0; tmux new-session -d sleep 600")
    job = jobs.launch("umask", "umask")
    jobs.await_state("umask", "succeeded")
    assert jobs.output(job) == [run(jobs.machine, "umask")] != ["0000"]
