"""The user's own tmux settings and plugins, and older releases of tmux."""

import pytest

from node_agent.protocol.errors import OrcaError
from tests.support import outside
from tests.support.waiting import wait_until
from tests.support.workers import Site

TYPED = "exec cat > ~/typed"
# What tmux 2.7 refuses of the commands that we try.
OLD_TMUX = """case "$*" in
*"copy-mode -q"* | *"set-option -p"*) echo "tmux: unknown option" >&2; exit 1 ;;
esac
exec {} "$@"
"""
CONFIGS = {
    "crashes": "set -g window-size manual",
    "ends the server": "set-hook -g after-new-session kill-server",
    "redefines a command": "set -s command-alias[9] new-session=nope",
    "renames": "set -g destroy-unattached on\nset-hook -g after-new-session 'rename-session x'",
    "needs a client": "set-hook -g after-new-session 'switch-client -n'\nattach-session",
    "prints": "set-hook -g after-new-session 'display -p 1'\n"
    "set-hook -g after-list-panes 'display -p hello'",
    "has its own session": "new-session -d -s main 'sleep 600'\nnot-a-command",
}


@pytest.fixture
def site(local, project):
    return Site(local, local, project)


def assert_takes_a_message(site, client, session="job"):
    client.send(session, "hello")
    typed = site.node.home / "typed"
    wait_until(lambda: typed.exists() and typed.read_text() == "hello\n", "the message to arrive")


@pytest.mark.parametrize("config", CONFIGS)
def test_no_tmux_conf_keeps_a_worker_from_starting_or_listening(site, local_client, config):
    site.node.write(".tmux.conf", CONFIGS[config] + "\n")
    site.call(local_client, "job", command=TYPED)
    assert_takes_a_message(site, local_client)


def test_a_server_that_a_new_session_could_crash_is_left_alone(jobs):
    jobs.machine.tmux("new-session", "-d", "-s", "mine", "sleep 600")
    jobs.machine.tmux("set-option", "-g", "window-size", "manual")
    launched = jobs.machine.ctl("launch", "-n", "local", "job", "--", "sleep 600")
    assert "tmux -L orca-fleet" in launched.stdout
    assert jobs.sessions() == ["mine"]
    assert "tmux -L orca-fleet" in jobs.status("job").note


@pytest.mark.parametrize("is_old", [False, True])
@pytest.mark.parametrize("mode", ["copy-mode", "clock-mode"])
def test_keys_reach_the_workers_pane_alone(site, local_client, is_old, mode):
    node = site.node
    if is_old:
        node.configure(
            "local", tmux=node.add_program("old", OLD_TMUX.format(outside.program("tmux")))
        )
    site.call(local_client, "job", command=TYPED)
    pane = node.tmux("display-message", "-pt", "=job:", "#{pane_id}")
    mine = node.tmux("split-window", "-t", pane, "-PF", "#{pane_id}", "exec cat > ~/mine")
    node.tmux("set-option", "-wt", pane, "synchronize-panes", "on")
    node.tmux(mode, "-t", pane)

    assert_takes_a_message(site, local_client)

    node.tmux("send-keys", "-t", mine, "mine", "Enter")
    wait_until(lambda: (node.home / "mine").read_text().endswith("mine\n"))
    assert (node.home / "mine").read_text() == "mine\n"


def test_a_pane_that_takes_no_input_is_reported(site, local_client):
    site.call(local_client, "job", command=TYPED)
    site.node.tmux("select-pane", "-d", "-t", "=job:")
    with pytest.raises(OrcaError, match="turned off"):
        local_client.send("job", "hello")


def test_a_session_restored_without_its_tag_does_not_block_a_resume(site, local_client):
    node = site.node
    site.call(local_client, "job")
    assert node.tmux("show-options", "-gv", "@resurrect-never-overwrite") == "on"
    node.tmux("new-session", "-d", "-s", "restoring", "sleep 600")
    local_client.stop("job")
    wait_until(lambda: node.tmux("list-sessions", "-F", "#S") == "restoring")
    node.tmux("rename-session", "-t", "=restoring:", "job")

    site.call(local_client, "job", command=TYPED, resume=True)

    assert_takes_a_message(site, local_client)
    local_client.stop("job")
    assert "sleep 600" in node.tmux("display-message", "-pt", "=job:", "#{pane_start_command}")


def test_spawn_shows_why_tmux_takes_no_task(site):
    node = site.node
    node.add_program("codex", "[ -t 0 ] || exit 0; echo ready; exec cat")
    node.write(".tmux.conf", "set-hook -g after-new-session 'select-pane -d'\n")
    agent = site.spawn("job", "--prompt", "the task", backend="codex", command=None)["agent"]
    assert (agent["activity"], agent["task_delivered"]) == ("needs_input", False)
    assert "input to the job's pane is turned off" in agent["question"]
