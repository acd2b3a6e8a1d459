"""What one spawn makes, on the node and in the ledger."""

import hashlib
import json
import stat
from pathlib import Path

from tests.support import repositories
from tests.support.waiting import wait_until
from tests.support.workers import spawn_words

TASK = "-n Fix the größe of 世界\n" + "$(x) `y` #{z}\n" * 75_000


def test_a_worker_gets_its_worktree_task_and_records_over_ssh(remote_site):
    site, pm, node = remote_site, remote_site.pm, remote_site.node
    base = repositories.commit(pm, site.project, {"new.txt": "pushed after the clone"})
    pm.git(site.project, "push", "-q")
    command = 'cp "$WORKER_SESSION_CONTEXT/TASK.md" got.tmp && mv got.tmp got.md; sleep 600'
    task_file = pm.write("task.md", TASK)

    made = site.spawn("fix", "--prompt-file", task_file, "--verify-cmd", "true", command=command)

    worktree = Path(made["worktree"])
    wait_until((worktree / "got.md").exists)
    assert (worktree / "got.md").read_text() == TASK
    assert node.git(worktree, "rev-parse", "HEAD") == made["base_sha"] == base
    assert node.git(worktree, "branch", "--show-current") == "node-gpu1/fix"
    assert node.git(worktree, "status", "--porcelain") == "?? got.md"
    assert node.tmux("show-options", "-vt", "=fix:", "@remote_fleet_job_id") == made["job_id"]

    (receipt_file,) = node.home.glob(".local/state/orca/hosts/gpu1/receipts/*")
    receipt = json.loads(receipt_file.read_text())
    assert (receipt["node"], receipt["session"], receipt["branch"]) == ("gpu1", "fix", "fix")
    assert receipt["consumed_at_epoch"] is not None
    assert stat.S_IMODE(receipt_file.stat().st_mode) == 0o400
    assert stat.S_IMODE(receipt_file.parent.stat().st_mode) == 0o700

    metadata = json.loads(Path(made["metadata_file"]).read_text())
    assert metadata["schema"] == "multi-agent-orchestration.worktree-metadata.v1"
    assert (metadata["base_ref"], metadata["base_sha"]) == ("origin/main", base)
    assert metadata["verification"] == {"required": False, "commands": ["true"]}

    entry = site.ledger()["fix"]
    assert entry["schema"] == "multi-agent-orchestration.remote-dispatch.v1"
    assert (entry["state"], entry["remote_branch"]) == ("dispatched", "node-gpu1/fix")
    assert entry["receipt"]["sha256"] == metadata["remote_dispatch"]["receipt_sha256"]
    assert entry["remote"]["status_file"] == f"{worktree}/.orca-worker/STATUS.json"
    assert entry["pm"] == {"origin_main_sha": base, "trust_preinstalled": False}
    assert entry["prompt"] == {
        "delivered": True,
        "sha256": hashlib.sha256(TASK.encode()).hexdigest(),
    }

    (lease_file,) = site.lease_files()
    assert lease_file.parent.name == f"backend-custom-{_digest('backend:custom')}"
    assert lease_file.name == f"fix-{_digest('fix')}.json"
    lease = json.loads(lease_file.read_text())
    assert (lease["state"], lease["resource_handle"], lease["host"]) == ("active", "fix", "gpu1")


def test_people_are_told_where_the_worker_is_and_what_comes_next(site):
    shown = site.pm.ctl(*spawn_words(site.node, "fix"), cwd=site.project)
    assert shown.stdout.startswith("fix spawned on local (custom, running)\n")
    assert "node-local/fix" in shown.stdout
    assert shown.stderr == "next: orca-ctl wait fix -n local\n"


def _digest(name):
    return hashlib.sha256(name.encode()).hexdigest()[:20]
