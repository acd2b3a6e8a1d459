"""Workers in Slurm allocations. Only the compute nodes can reach their terminals."""

import os
import pty

from tests.support import agent_workers
from tests.support.agent_workers import PROVIDER, committing, needing_approval, reporting
from tests.support.events import events, kinds
from tests.support.model_server import ModelServer, Say
from tests.support.slurm_jobs import on_cluster
from tests.support.waiting import wait_until
from tests.support.workers import Site, drive_supervisors

CLAUDE = "claude-code"
IN_A_JOB = 'test -n "$ORCA_CLUSTER"'
REPORT_DONE = """echo '{"status": "done"}' > .orca-worker/STATUS.json"""
WORK = "echo $SLURM_JOB_ID > {0} && git add {0} && git commit -qm {0}"


def test_a_real_agent_is_answered_steered_checked_and_landed(sandbox, pm, project):
    def ctl(*words, **options):
        return pm.ctl(*words, cwd=project, **options)

    with on_cluster(sandbox) as jobs, ModelServer() as model:
        site = Site(pm, jobs.node, project)
        agent_workers.equip(jobs.node, model, CLAUDE)
        script = model.script(
            "the task",
            needing_approval(CLAUDE, "python3 -c 'import os; print(os.environ[\"SLURM_JOB_ID\"])'"),
            Say("What next?"),
            *committing(CLAUDE, "first"),
            reporting(CLAUDE, "done"),
            Say("Done."),
            *committing(CLAUDE, "second"),
            reporting(CLAUDE, "done"),
            Say("Fixed."),
        )
        choices = ["--worker-backend", CLAUDE, "--api-provider", PROVIDER, "--trust-worktree"]
        checks = ["--verify-cmd", f"{IN_A_JOB} && test -e second", "--fix-rounds", 1]
        spawn = ["spawn", "-n", "hpc", "fix", "the task", *choices, *checks]
        assert "queued" in ctl(*spawn).stdout
        ctl(*spawn)

        assert "SLURM_JOB_ID" in ctl("wait", "fix", code=2).stdout
        assert "Do you want to proceed?" in ctl("logs", "fix", "--screen").stdout
        ctl("answer", "fix", "yes")
        assert "What next?" in ctl("wait", "fix", code=2).stdout
        attach_and_leave(pm, "fix", "What next?")
        steps = len(jobs.cluster.calls("srun"))
        assert pm.ctl_json("send", "fix", "Commit two\nfiles.")["confirmed"]
        assert len(jobs.cluster.calls("srun")) == steps + 1
        assert "2 commits ahead, verified" in ctl("wait", "fix").stdout
        asked = script.wait_until_played()
        assert asked.tool_results[0].strip() == jobs.status("fix").slurm.job_id

        ctl("land", "fix")
        assert pm.git(project, "show", "HEAD:second") == "second"
        jobs.await_idle_cluster()
    assert len(jobs.cluster.calls("sbatch")) == 1
    assert not any(map(jobs.cluster.processes_on, ("c1", "c2")))
    site.assert_workers(0)
    assert {"queued", "needs_you", "verified", "landed"} <= set(kinds(events(pm), "fix"))


def attach_and_leave(pm, session, text):
    ours, theirs = pty.openpty()
    streams = dict.fromkeys(("stdin", "stdout", "stderr"), theirs)
    attached = pm.start("orca-ctl", "attach", session, env={"TERM": "xterm"}, **streams)
    os.close(theirs)
    shown = b""
    while text.split()[-1].encode() not in shown:
        shown += os.read(ours, 65536)
    os.write(ours, b"\x02d")
    while b"detached" not in shown:
        shown += os.read(ours, 65536)
    assert attached.wait(60) == 0
    os.close(ours)


def test_workers_wait_for_a_lease_outside_slurm_and_are_checked_inside(sandbox, pm, project):
    def ctl(*words, **options):
        return pm.ctl(*words, cwd=project, **options)

    with on_cluster(sandbox) as jobs:
        cluster, site = jobs.cluster, Site(pm, jobs.node, project)
        site.configure_node(concurrency={"max_per_provider": 1}, slurm={"partition": "none"})
        assert "invalid partition" in site.refusal("rests", code=None)["message"]
        site.assert_workers(0)
        assert site.node.git(site.root, "for-each-ref", "refs/orca/queue") == ""
        site.configure_node(slurm={})

        gate = "until [ -e ~/go ]; do sleep 0.2; done"
        resting = f"{gate}; {WORK.format('a')} && {REPORT_DONE}"
        site.spawn("rests", command=resting)
        check = ["--verify-cmd", f"sleep 1; {IN_A_JOB}"]
        site.spawn("exits", "--enqueue", *check, command=f"{WORK.format('b')} && {REPORT_DONE}")
        jobs.launch("last", after=["exits"])
        assert "1 of 1 leases held (rests)" in jobs.status("exits").queue.reason
        assert not any("exits." in call for call in cluster.calls("sbatch"))

        # From here no command runs until the last of them has.
        jobs.node.write("go", "")
        jobs.await_runs("last")
        assert jobs.status("exits").verified
        jobs.await_idle_cluster()
        assert "wait for a new Slurm job" in ctl("land", "exits").stderr

        for _ in range(2):
            site.spawn("rests", "--resume", "--time-limit", "1h", command="exec sleep 600")
            wait_until(lambda: jobs.status("rests").state == "running")
            assert "--time=60" in cluster.calls("sbatch")[-1]
            assert pm.ctl_json("stop", "rests")["was_running"]
        ctl("cleanup", "rests")
        jobs.await_idle_cluster()
    site.assert_workers(0)


KILLED_WITH_THE_LEASE_TAKEN = """
import os
from node_agent.jobs import ports
ports.assign = lambda *_: os.kill(os.getpid(), 9)
"""


def test_a_task_that_is_killed_before_it_claims_its_worker_leaves_no_lease(sandbox, pm, project):
    with on_cluster(sandbox) as jobs:
        site = Site(pm, jobs.node, project)
        drive_supervisors(jobs.node, KILLED_WITH_THE_LEASE_TAKEN, "slurm-task")
        site.spawn("fix")
        wait_until(site.lease_files)
        jobs.await_status("fix", lambda status: status.state == "failed")
        assert (site.lease_files(), os.listdir(jobs.state / "jobs")) == ([], [])


SUPERVISOR_DIES_BEFORE_REPORTING = """
from node_agent.system.store import build
build.entry_argv = lambda _: [sys.executable, "-c", f'''
import os, sys
sys.path.insert(0, {sys.path[0]!r})
from node_agent import boot
from node_agent.jobs.supervisor import supervising
supervising._report_start = lambda *_: os._exit(9)
boot.main("supervise", sys.argv[1:])
''']
"""


def test_work_that_may_have_started_is_orphaned_and_keeps_its_records(sandbox, pm, project):
    with on_cluster(sandbox) as jobs:
        site = Site(pm, jobs.node, project)
        drive_supervisors(jobs.node, SUPERVISOR_DIES_BEFORE_REPORTING, "slurm-task")
        site.spawn("fix", command="true")
        pm.ctl("launch", "-n", "hpc", "job", "--", "true")
        jobs.await_idle_cluster()
        assert [jobs.fresh_status(name).state for name in ("fix", "job")] == ["orphaned"] * 2
        pm.ctl("cleanup", "fix", cwd=project)
    site.assert_workers(0)


def test_a_worker_that_fails_to_start_or_is_cut_short_leaves_nothing_held(sandbox, pm, project):
    with on_cluster(sandbox, KillWait=5) as jobs:
        cluster, site = jobs.cluster, Site(pm, jobs.node, project)
        site.configure_project(setup_command="test -e ~/ready || { echo no luck; exit 1; }")
        site.spawn("fix", command="echo edit > file; touch ~/up; exec sleep 600")
        assert "no luck" in pm.ctl("wait", "fix", code=2).stdout
        assert site.lease_files() == []

        jobs.node.write("ready", "")
        pm.ctl("retry", "fix")
        wait_until((jobs.home / "up").exists)
        cluster.run("scancel", jobs.status("fix").slurm.job_id)
        jobs.await_idle_cluster()
        ended = jobs.status("fix")
        assert (ended.state, ended.slurm.ended_by) == ("stopped", "cancellation")
        assert not any(map(cluster.processes_on, ("c1", "c2")))
        assert "no terminal" in pm.ctl("attach", "fix", "--json", code=1).stdout

        site.spawn("brief", "--time-limit", "1s")
        assert jobs.wait("brief") == {"brief": "stopped"}
        jobs.await_idle_cluster()
        assert jobs.status("brief").time_limit_reached
        assert "TIMEOUT" not in cluster.jobs().values()  # Slurm's own limit is a minute.

        site.configure_node(slurm={"sbatch": ["--begin=now+1hour"]})
        site.spawn("pending")
        pm.ctl("stop", "pending")
        pm.ctl("cleanup", "fix", "brief", "pending", cwd=project)
        jobs.await_idle_cluster()
    site.assert_workers(0)
