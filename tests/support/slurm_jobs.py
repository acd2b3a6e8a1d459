"""Shorthand for jobs on the scratch cluster, driven through a Python client."""

from contextlib import contextmanager
from pathlib import Path

from tests.support.waiting import wait_until

# It saves a checkpoint on TERM, which takes longer than the KillWait that tests set.
TRAINER = """\
import os, signal, sys, time
name = sys.argv[1]
def save(*_):
    open(f"{name}.terms", "a").write("TERM\\n")
    time.sleep(float(sys.argv[2]))
    open(f"{name}.saved", "w").close()
    sys.exit(0)
signal.signal(signal.SIGTERM, save)
print("run", os.environ.get("SLURM_RESTART_COUNT", 0))
open("ran", "a").write(f"{name}\\n")
while not os.path.exists(f"{name}.go"):
    time.sleep(0.2)
"""


class SlurmJobs:
    def __init__(self, cluster, node, client):
        self.cluster = cluster
        self.node = node
        self.client = client
        self.home = node.home
        self.state = node.home / ".local/state/orca/clusters/scratch"
        node.write("trainer.py", TRAINER)

    def launch(self, session, command=None, **options):
        """Launch a job. By default it only notes in `ran` that it did."""
        return self.client.launch(session, command or f"echo {session} >> ran", **options).job

    def launch_trainer(self, session, seconds_to_save=0, **options):
        """Launch a job that runs until `release`."""
        return self.launch(session, f"python3 trainer.py {session} {seconds_to_save}", **options)

    def await_runs(self, *sessions):
        wait_until(
            lambda: all(self.ran().count(s) >= sessions.count(s) for s in sessions), sessions
        )

    def release(self, session):
        self.node.write(f"{session}.go", "")

    def ran(self):
        path = self.home / "ran"
        return path.read_text().split() if path.exists() else []

    def status(self, session):
        return self.client.status(session, include_gpus=False).jobs[0]

    def fresh_status(self, session):
        """The status as it would be once the shared listing is 30 s old."""
        self.forget_listing()
        return self.status(session)

    def await_status(self, session, condition):
        wait_until(lambda: condition(self.fresh_status(session)), f"the status of {session}")
        return self.status(session)

    def forget_listing(self):
        (self.state / "squeue.json").unlink(missing_ok=True)

    def log(self, session):
        return Path(self.status(session).log_path).read_text()

    def wait(self, *sessions):
        result = self.client.wait(sessions, timeout_seconds=150)
        return {waited.session: waited.outcome for waited in result.jobs}

    def await_idle_cluster(self):
        busy = {"PENDING", "RUNNING", "COMPLETING"}
        wait_until(lambda: busy.isdisjoint(self.cluster.jobs().values()), "Slurm to have no job")


@contextmanager
def on_cluster(sandbox, **settings):
    """Start a cluster with these lines of slurm.conf, and yield the jobs of its login node."""
    cluster = sandbox.add_cluster(**settings)
    node = sandbox.add_login_node()
    with sandbox.pm.client(node.name) as client:
        yield SlurmJobs(cluster, node, client)
