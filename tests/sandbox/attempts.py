"""Run by a worker: tries each thing in a JSON file, and writes down which of them worked."""

import glob
import json
import os
import signal
import socket
import sys


def write(pattern):
    directory, name = os.path.split(pattern)
    with open(f"{glob.glob(directory)[0]}/{name}", "a"):
        pass


def read(pattern):
    with open(glob.glob(pattern)[0], "rb") as file:
        file.read(1)[0]


def connect(address):
    with socket.socket(socket.AF_UNIX) as client:
        client.connect(address)


ACTIONS = {
    "write": write,
    "read": read,
    "connect": connect,
    "chmod": lambda path: os.chmod(path, os.stat(path).st_mode),
    "truncate": lambda path: os.truncate(path, 0),
    "tcp": lambda port: socket.create_connection(("127.0.0.1", port)).close(),
    "signal": lambda pid: os.kill(pid, signal.SIGCONT),
    "variable": lambda name: os.environ[name],
    "temp": lambda name: write(f"{os.environ['TMPDIR']}/{name}"),
}


def works(action, target):
    try:
        ACTIONS[action](target)
    except (OSError, LookupError):
        return False
    return True


with open(sys.argv[1]) as listed:
    reached = [name for name, attempt in json.load(listed).items() if works(*attempt)]
with open("reached.new", "w") as results:
    json.dump(reached, results)
os.rename("reached.new", "reached.json")
