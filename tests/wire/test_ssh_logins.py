"""Hosts that want more than a key: the user's own ControlMaster, and jump hosts."""

import signal

import pytest

from tests.support.waiting import wait_until


@pytest.fixture
def users_master(pm):
    """Log in to a host as the user would, and leave the connection open."""
    opened = []

    def log_in(host):
        socket = pm.directory / "tmp/mine"
        pm.write(pm.ssh_config, f"Host {host}\nControlPath {socket}\n", append=True)
        opened.append(pm.start("ssh", "-F", pm.ssh_config, "-MN", host))
        wait_until(socket.exists)

    yield log_in
    for master in opened:
        master.terminate()


def revoke_key(node):
    """From now on only a connection that is open gets in, as with a second factor."""
    node.key.with_suffix(".pub").write_text("")


def behind_a_jump_host(sandbox):
    jump = sandbox.add_node("jump", installed=False, configured=False)
    node = sandbox.add_node()
    config = sandbox.pm.ssh_config
    config.write_text("Host gpu1\nProxyJump jump\n" + config.read_text())
    return jump, node


def test_the_users_open_control_master_is_used(pm, node, users_master):
    node.write("f", "content")
    users_master("gpu1")
    revoke_key(node)
    assert pm.ctl("read", "-n", "gpu1", "f").stdout == "content"
    assert pm.ctl("run", "-n", "gpu1", "--", "cat f").stdout == "content"


def test_a_control_path_with_no_master_still_gets_one_shared_connection(pm, node):
    pm.write(pm.ssh_config, f"Host gpu1\nControlPath {pm.directory}/tmp/mine\n", append=True)
    for _ in range(2):
        pm.ctl("ls", "-n", "gpu1")
    assert node.sshd_log().count("Accepted publickey") == 1


def test_a_jump_host_that_asks_for_a_password_is_named_and_sent_none(sandbox, pm):
    jump, _ = behind_a_jump_host(sandbox)
    settings = jump.directory / "sshd_config"
    settings.write_text(settings.read_text().replace("Methods publickey", "Methods password"))
    jump._listener.send_signal(signal.SIGHUP)
    wait_until(lambda: jump.sshd_log().count("Server listening") == 2)

    error = pm.ctl_json("ls", "-n", "gpu1", code=65)["error"]

    assert "a jump host asked for input" in error["message"] and "password" in error["message"]
    assert "ControlMaster" in error["hint"]
    assert "Failed" not in jump.sshd_log()


def test_the_hint_for_a_jump_host_leads_out(sandbox, pm, users_master):
    jump, node = behind_a_jump_host(sandbox)
    users_master("jump")
    assert str(node.home) in pm.ctl("ls", "-n", "gpu1", "--json").stdout
    assert jump.sshd_log().count("Accepted publickey") == 1
