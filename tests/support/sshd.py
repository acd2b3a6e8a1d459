"""A machine behind its own OpenSSH server on a loopback port."""

import os
import pwd
import shlex
import socket
import subprocess
from contextlib import suppress

import psutil

from tests.support import outside
from tests.support.machines import NOBODY, Machine
from tests.support.waiting import wait_until


class SshNode(Machine):
    def __init__(self, name, directory, key, home=None, shell="bash"):
        self.key = key
        self.port = None
        self.relay = None
        self._listener = None
        super().__init__(name, directory, home, shell)

    def set_env(self, **variables):
        super().set_env(**variables)
        # sshd takes the shell and the home from the account, so a forced command swaps in ours.
        environment = shlex.join(f"{key}={value}" for key, value in self.env.items())
        (self.directory / "login").write_text(
            f"cd {shlex.quote(str(self.home))} || exit\n"
            f"exec {shlex.join(self.become)} env -i {environment} SHLVL=0 "
            'SSH_CLIENT="$SSH_CLIENT" SSH_CONNECTION="$SSH_CONNECTION" ${TERM:+TERM="$TERM"} '
            f'{self.env["SHELL"]} -c "$SSH_ORIGINAL_COMMAND"\n'
        )

    def drop_privileges(self):
        """Under root, give the machine to `nobody`, who uses the system's Python."""
        if os.getuid() == 0:
            (self.home / "bin/python3").unlink()
            subprocess.run(["chown", "-hR", f"{NOBODY}:{NOBODY}", self.directory], check=True)
            identity = [f"--reuid={NOBODY}", f"--regid={NOBODY}", "--clear-groups"]
            self.become = [outside.program("setpriv"), *identity]
            self.set_env()

    def start_sshd(self):
        """Listen; after `stop_sshd`, on the same port as before."""
        if os.getuid() == 0:
            os.makedirs("/run/sshd", exist_ok=True)
        for _ in range(10):  # Another process may take a free port before sshd does.
            port = self.port or free_port()
            if self._listens_on(port):
                self.port = port
                return
        raise AssertionError(f"sshd did not start: {self.sshd_log()}")

    def cut_connections(self):
        """Kill sshd's side of every open connection, but not the commands that it started."""
        for process in psutil.Process(self._listener.pid).children(recursive=True):
            with suppress(psutil.NoSuchProcess):
                if process.name().startswith("sshd"):
                    process.kill()

    def stop_sshd(self):
        if self._listener:
            self.cut_connections()
            self._listener.kill()
            self._listener.wait()
            self._listener = None

    def sshd_log(self):
        return (self.directory / "sshd.log").read_text()

    def host_entry(self):
        """Its entry in the PM's ssh config."""
        return (
            f"Host {self.name}\nHostName 127.0.0.1\nPort {(self.relay or self).port}\n"
            f"User {pwd.getpwuid(os.getuid()).pw_name}\nProxyCommand none\n"
            f"IdentityFile {self.key}\nIdentitiesOnly yes\nIdentityAgent none\n"
            f"UserKnownHostsFile {self.key}.known\nGlobalKnownHostsFile /dev/null\n"
            "HostKeyAlias test-node\nUpdateHostKeys no\nKexAlgorithms curve25519-sha256\n"
        )

    def _listens_on(self, port):
        config = self.directory / "sshd_config"
        config.write_text(
            f"ListenAddress 127.0.0.1:{port}\nHostKey {self.key}\nPidFile none\n"
            f"AuthorizedKeysFile {self.key}.pub\nAuthenticationMethods publickey\n"
            "StrictModes no\nUsePAM no\nPermitUserRC no\nPrintMotd no\nPrintLastLog no\n"
            f"SetEnv HOME={self.directory}\nForceCommand exec /bin/sh {self.directory}/login\n"
        )
        with open(self.directory / "sshd.log", "wb") as log:
            listener = subprocess.Popen(
                [outside.program("sshd"), "-D", "-e", "-f", config],
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                env={},
                start_new_session=True,
            )
        wait_until(lambda: "Server listening" in self.sshd_log() or listener.poll() is not None)
        self._listener = listener if listener.poll() is None else None
        return self._listener is not None


def make_key(path):
    """One key pair serves as every node's host key and as the PM's identity."""
    keygen = outside.program("ssh-keygen")
    subprocess.run([keygen, "-q", "-t", "ed25519", "-N", "", "-C", "", "-f", path], check=True)
    path.with_suffix(".known").write_text(f"test-node {path.with_suffix('.pub').read_text()}")


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]
