"""The cluster behind the login node, and what can go wrong with it."""

import threading
import time
from contextlib import suppress

import psutil

from campaign import processes

# Whichever sbatch removes the flag has its job accepted, and says what a frozen controller causes.
_LOSING_SBATCH = """
if rm {flag} 2>/dev/null; then
    "$real" "$@" >/dev/null
    echo "sbatch: error: Batch job submission failed: Socket timed out on send/recv operation" >&2
    exit 1
fi
exec "$real" "$@"
"""


class UnreliableCluster:
    def __init__(self, cluster):
        self._cluster = cluster
        self._flag = cluster.directory / "lose-a-reply"
        self._restarting = threading.Lock()
        cluster.wrap("sbatch", _LOSING_SBATCH.format(flag=self._flag))

    def lose_next_reply(self):
        self._flag.touch()

    def has_lost_a_reply(self):
        """Return whether one was lost since `lose_next_reply`. No later one will be."""
        try:
            self._flag.unlink()
        except FileNotFoundError:
            return True
        return False

    def restart_controller(self, seconds):
        with self._restarting:
            self._cluster.stop_controller()
            time.sleep(seconds)
            self._cluster.start_controller()

    def cancel_one(self, session, rng):
        """Cancel a job or task of that session, as an administrator might."""
        listed = self._cluster.run("squeue", "--noheader", "--array", "--format=%i %j", code=None)
        rows = (line.split() for line in listed.splitlines())
        ids = [slurm_id for slurm_id, name in rows if name.startswith(session)]
        if ids:
            self._cluster.run("scancel", rng.choice(ids), code=None)
        return bool(ids)


def kill_task(login_node, pid):
    """Kill a Slurm task with all its processes, as a site's cgroups would."""
    with suppress(psutil.Error):
        children = psutil.Process(pid).children(recursive=True)
        for child in children:
            processes.kill(login_node, child.pid)
        return processes.kill(login_node, pid)
    return False
