"""From provision to cleanup over ssh, on the kinds of node that make it hard."""

import json
import os
from pathlib import Path

from tests.support import repositories
from tests.support.machines import ROOMY_ENTRY
from tests.support.waiting import wait_until
from tests.support.workers import Site


def finished(pm, session):
    def has_succeeded():
        return pm.ctl_json("status", session)["jobs"][0]["state"] == "succeeded"

    wait_until(has_succeeded, f"{session} to succeed")


def test_an_ordinary_user_with_no_origin_and_files_that_cannot_be_read(sandbox, pm, project):
    node = sandbox.add_node(unprivileged=True)
    repositories.commit(pm, project, {".gitignore": "cache/\n"})
    pm.git(project, "remote", "remove", "origin")
    site = Site(pm, node, project, node.home / "orca/project")
    work = (
        "echo done > result && git add result && git commit -qm Result && "
        "mkdir -p cache/go sealed && touch cache/go/mod sealed/file && echo mine > private && "
        "chmod 555 cache/go cache sealed && chmod 0 private"
    )
    worktree = Path(site.spawn("fix", "--provision", command=work)["worktree"])
    finished(pm, "fix")

    assert "private" in pm.ctl("cleanup", "fix", code=3).stderr
    site.assert_workers(1)
    (worktree / "private").chmod(0o600)
    done = pm.ctl_json("cleanup", "fix")

    edits = done["rescue_refs"][-1]["ref"]
    assert pm.git(project, "show", f"{edits}:result", f"{edits}:private").split() == [
        "done",
        "mine",
    ]
    assert done["kept"] == ["cache/"] and not site.ledger()


def test_a_link_cut_inside_the_bundle_deletes_nothing(remote_worker):
    worker, content = remote_worker, os.urandom(2 << 20)
    worker.write({"results.dat": content})
    worker.report("done")
    worker.node.relay.cut_after(down=1 << 20)

    worker.pm.ctl("cleanup", "fix", code=3)

    assert worker.node.relay.cuts == 1
    worker.site.assert_workers(1)
    [rescued] = worker.pm.ctl_json("cleanup", "fix")["rescue_refs"]
    shown = ("git", "-C", worker.site.project, "show", f"{rescued['ref']}:results.dat")
    assert worker.pm.run(*shown, text=False).stdout == content
    worker.site.assert_workers(0)


def test_the_dispatch_scripts_config_and_ledger(sandbox, pm, project):
    node = sandbox.add_node(configured=False)
    root = repositories.clone(pm, project, node)
    entry = {**ROOMY_ENTRY, "_note": "ours", "remote_root": str(root), "skill_root": "~/skill"}
    written = {"other_tool": {"x": 1}, "remote_nodes": {"gpu1": entry}}
    pm.write(pm.config_file, "\ufeff" + json.dumps(written, indent=4).replace("\n", "\r\n"))
    names = dict.fromkeys(("session", "branch", "remote_branch"), "old")
    left = project / ".git/orchestration/remote-dispatches/gpu1/old.json"
    pm.write(left, json.dumps({"node": "gpu1", "worker_backend": "codex", **names}))

    assert pm.ctl_json("provision", "-n", "gpu1", cwd=project)["remote_root"] == str(root)

    rewritten = json.loads(pm.config_file.read_bytes())
    del rewritten["remote_nodes"]["gpu1"]["projects"]
    assert rewritten == written
    assert (node.home / "skill/config/harness-backend-policy.json").exists()
    assert "--force-with-reason" in pm.ctl("cleanup", "old", cwd=project, code=1).stderr
    pm.ctl("cleanup", "old", "--force-with-reason", "left by the old scripts", cwd=project)
    assert not left.exists()


def test_a_node_without_tmux_is_refused(pm):
    pm.ctl("config", "set", "-n", "local", "tmux", "~/no/tmux")
    assert "tmux was not found" in pm.ctl("provision", "-n", "local", code=3).stderr
