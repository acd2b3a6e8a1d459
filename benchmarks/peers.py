"""The other tools that run things over ssh, each as a function that makes one remote call."""

import shlex
import sys
from contextlib import contextmanager
from pathlib import Path

from tests.support import outside

_BIN = Path(sys.executable).parent


def plain_ssh(bench, node, command):
    return lambda: bench.pm.run(*bench.ssh(node), command)


def bare_python(bench, node):
    """The least that a client with Python at both ends can do: it starts one, which runs `true`."""
    remote = shlex.join(["python3", "-c", "import subprocess; subprocess.run(['true'])"])
    client = f"import subprocess; subprocess.run({[*bench.ssh(node), remote]!r}, check=True)"
    return lambda: bench.pm.run(sys.executable, "-c", client)


def clush(bench, nodes, command):
    options = shlex.join(bench.ssh(nodes[0])[1:-1]).replace("%", "%%")
    names = ",".join(node.name for node in nodes)
    return lambda: bench.pm.run(_BIN / "clush", "-S", "-n", "-o", options, "-w", names, command)


def ansible(bench, node, command):
    """With pipelining and a known interpreter, which is Ansible at its fastest."""
    env = {
        "ANSIBLE_SSH_ARGS": shlex.join(bench.ssh(node)[1:-1]),
        "ANSIBLE_PIPELINING": 1,
        "ANSIBLE_PYTHON_INTERPRETER": outside.PYTHON,
        # Its default is under the account's home, which is not the scratch node's.
        "ANSIBLE_REMOTE_TMP": node.directory / "tmp",
    }
    argv = [_BIN / "ansible", "all", "-i", f"{node.name},", "-m", "command", "-a", command]
    return lambda: bench.pm.run(*argv, env=env)


def fabric(bench, node, command):
    """Fabric has its own ssh, which cannot share a connection between runs."""
    config = bench.pm.write("fabric-ssh-config", node.host_entry().replace("ProxyCommand none", ""))
    argv = [_BIN / "fab", "-S", config, "-H", node.name, "--", command]
    return lambda: bench.pm.run(*argv)


@contextmanager
def mitogen(bench, node):
    """A context on the node, whose `call` runs a function there."""
    from mitogen.master import Router

    with bench.pm.in_process(), Router() as router:
        arguments = bench.ssh(node)[1:-1]
        yield router.ssh(
            hostname=node.name, ssh_args=arguments, python_path=outside.PYTHON, compression=False
        )
