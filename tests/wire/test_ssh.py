"""The wire through a real sshd."""

import threading

import pytest

from controller import Node
from node_agent.protocol import link
from node_agent.protocol.errors import OrcaError
from node_agent.protocol.patch import Rollback
from tests.support import outside
from tests.support.sshd import make_key
from tests.support.waiting import wait_until

NOISE = "echo Welcome to the cluster; printf 'no newline \\033[1m'\n"
RC_FILES = {
    "bash": (".bashrc", ".profile"),
    "zsh": (".zshenv", ".zprofile"),
    "fish": (".config/fish/config.fish", ".config/fish/conf.d/env.fish"),
    "tcsh": (".tcshrc", ".login"),
}
AWKWARD = 'it\'s $HOME `x` !! \\ "é" *'


def logins(node):
    return node.sshd_log().count("Accepted publickey")


@pytest.mark.parametrize("shell", RC_FILES)
def test_installing_and_calling_work_in_every_login_shell_whose_rc_files_print(sandbox, pm, shell):
    node = sandbox.add_node(shell=shell, home="my home")
    always, at_login = RC_FILES[shell]
    node.write(always, NOISE, append=True)
    extend = {"fish": "set -x PATH $HOME/opt $PATH", "tcsh": 'setenv PATH "$HOME/opt:$PATH"'}
    node.write(at_login, extend.get(shell, 'PATH="$HOME/opt:$PATH"') + "\n", append=True)
    node.write("opt/tmux", f'#!/bin/sh\nexec {outside.program("tmux")} "$@"\n').chmod(0o755)
    node.write(AWKWARD, "content")
    assert "Welcome" in pm.run("ssh", "-F", pm.ssh_config, "gpu1", "true").stdout

    first = pm.ctl("read", "-n", "gpu1", AWKWARD)

    assert first.stdout == "content"
    assert first.stderr.startswith("installed build")
    (tools,) = node.home.glob(".local/share/orca-fleet/launchers/*/tools.json")
    assert f"{node.home}/opt/tmux" in tools.read_text()


def test_very_long_homes_still_share_one_connection(sandbox, pm):
    long_name = "/".join(["long" * 20] * 4)
    node = sandbox.add_node(home=long_name)
    node.write("f", "content")
    pm_home = pm.directory / long_name
    pm_home.mkdir(parents=True)
    for name in (".config", ".cache"):
        (pm_home / name).symlink_to(pm.home / name)
    for _ in range(2):
        assert pm.ctl("read", "-n", "gpu1", "f", env={"HOME": pm_home}).stdout == "content"
    assert logins(node) == 1


@pytest.mark.parametrize("setting", ["0", "off"])
def test_sharing_can_be_turned_off(pm, node, setting):
    for _ in range(2):
        pm.ctl("ls", "-n", "gpu1", env={"REMOTE_FLEET_SSH_PERSIST": setting})
    assert logins(node) == 2


def test_a_host_entry_written_for_interactive_use_does_no_harm(pm, node):
    pm.write(pm.ssh_config, "Host gpu1\nRequestTTY force\nRemoteCommand tmux attach\n", append=True)
    node.write("f", "a\r\nb\n")
    assert pm.ctl("read", "-n", "gpu1", "f").stdout == "a\r\nb\n"


def test_more_channels_than_sshd_allows_on_one_connection(pm, node):
    with pm.in_process():
        clients = [Node("gpu1") for _ in range(12)]
        try:
            assert all(client.ls().path for client in clients)
        finally:
            for client in clients:
                client.close()


def refuse(sandbox, node):
    node.stop_sshd()


def forget_the_host_key(sandbox, node):
    node.key.with_suffix(".known").write_text("")


def change_the_host_key(sandbox, node):
    make_key(sandbox.root / "other")
    (sandbox.root / "other.known").replace(node.key.with_suffix(".known"))


def offer_another_key(sandbox, node):
    make_key(sandbox.root / "other")
    config = sandbox.pm.ssh_config
    wrong = f"IdentityFile {sandbox.root}/other"
    config.write_text(config.read_text().replace(f"IdentityFile {node.key}", wrong))


@pytest.mark.parametrize(
    ("fault", "reason", "remedy"),
    [
        (refuse, "Connection refused", "sshd runs there"),
        (forget_the_host_key, "Host key verification failed", "check the fingerprint"),
        (change_the_host_key, "Host key verification failed", "why its host key changed"),
        (offer_another_key, "Permission denied", "ssh-copy-id gpu1"),
    ],
)
def test_a_failure_of_ssh_exits_65_with_its_reason_and_a_remedy(
    sandbox, pm, node, fault, reason, remedy
):
    fault(sandbox, node)
    result = pm.ctl("read", "-n", "gpu1", "f", "--json", code=65)
    assert result.stderr.startswith("REMOTE_NODE_DOWN")
    assert result.json["error"]["code"] == "REMOTE_NODE_UNREACHABLE"
    assert reason in result.json["error"]["message"]
    assert remedy in result.json["error"]["hint"]


def test_a_link_that_is_silent_from_the_start_exits_65(sandbox, pm):
    node = sandbox.add_node(relay=True, connect_timeout_seconds=1)
    node.relay.stall()
    assert "timed out" in pm.ctl("ls", "-n", "gpu1", code=65).stderr


def test_a_shared_connection_that_fell_silent_is_not_used_again(sandbox, pm, monkeypatch):
    node = sandbox.add_node(relay=True)
    with pm.client("gpu1") as client:
        client.ls()
        node.relay.stall()
        with monkeypatch.context() as hurried:
            hurried.setattr(link, "SILENCE_SECONDS", 0.2)
            hurried.setattr(link, "PING_SECONDS", 0.05)
            resumer = threading.Thread(target=resume_at_the_next_connection, args=(node.relay,))
            resumer.start()
            with pytest.raises(OrcaError, match=r"REPLY_LOST.*silent"):
                client._call(Rollback("anything"))
        assert client.ls().path == str(node.home)
    resumer.join()
    assert logins(node) == 2


def resume_at_the_next_connection(relay):
    wait_until(lambda: relay.connections == 2)
    relay.resume()


def test_a_client_reconnects_after_its_idle_link_was_cut(node, client):
    client.ls()
    node.cut_connections()
    assert client.ls().path == str(node.home)
    assert logins(node) == 2


def test_a_cut_reply_is_unreachable_for_a_look_and_unknown_for_a_change(sandbox, pm):
    node = sandbox.add_node(relay=True)
    node.write("big", "x" * 200_000)
    node.relay.cut_after(down=50_000)
    pm.ctl("read", "-n", "gpu1", "big", code=65)
    with pm.client("gpu1") as client, pytest.raises(OrcaError) as raised:
        client.ls()
        node.relay.cut_after(down=1)
        client._call(Rollback("anything"))
    assert (raised.value.code, raised.value.exit_code) == ("REPLY_LOST", 70)
    assert node.relay.cuts == 2


def test_without_ssh_the_message_says_so(pm):
    result = pm.ctl("ls", "-n", "gpu1", env={"PATH": pm.home / "bin"}, code=3)
    assert "ssh is not installed" in result.stderr


@pytest.mark.parametrize(
    ("script", "complaint"),
    [
        ("printf '\\0orca-node ready\\0this is no frame'; cat >/dev/null", "the limit is"),
        ("printf '\\0orca-node ready\\0\\0\\0\\0\\1\\301'; cat >/dev/null", "is not valid"),
        ("yes", "more than 1 MiB"),
    ],
    ids=["size", "content", "endless rc file"],
)
def test_garbage_from_a_node_gets_one_clear_message(pm, node, script, complaint):
    node.write(".bashrc", f"{script}\nexit\n")
    result = pm.ctl("ls", "-n", "gpu1", code=65)
    assert complaint in result.stderr
    assert len(result.stderr.splitlines()) == 2
