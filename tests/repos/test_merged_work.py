"""What follows a merge by hand, and freeing what a cleanup keeps."""

from pathlib import Path

from node_agent.protocol.attention import group_of
from tests.support import repository_traits as traits
from tests.support.workers import Site


def test_work_merged_by_hand_reads_as_merged_and_its_refs_are_removed(worker, pm, project):
    worker.commit({"new": "x"})
    worker.write({"draft": "x"})
    worker.report("done")
    worker.client.collect("fix")
    assert (worker.status().merged_into, group_of(worker.status())) == (None, "to_review")

    worker.on_pm("merge", "node-local/fix")

    assert (worker.status().merged_into, group_of(worker.status())) == ("main", "to_clean_up")
    assert "merged into main" in pm.ctl("status", "fix").stdout
    done = worker.cleanup()
    assert done.removed_ref == "refs/remotes/node-local/fix"
    assert worker.on_pm("for-each-ref", done.removed_ref) == ""

    [edits] = done.rescue_refs
    assert pm.ctl_json("gc", "--execute", cwd=project)["items"] == []
    worker.on_pm("merge", edits.ref)
    for words in (["gc"], ["gc", "--execute"]):
        assert pm.ctl_json(*words, cwd=project)["items"] == [{"kind": "ref", "path": edits.ref}]
    for repository in (project, worker.site.root):
        assert pm.git(repository, "for-each-ref", "refs/orca") == ""


def test_ignored_files_are_discarded_now_or_later_but_no_repository_is(hire, pm):
    now, later = hire("now", "now"), hire("later", "later")
    for worker in (now, later):
        worker.commit({".gitignore": "node_modules\n*.pyc\n", "src/a.py": ""})
        worker.write({"node_modules/left-pad/index.js": "x", "src/a.pyc": "x"})
        worker.report("done")
        worker.client.collect(worker.session)
    later.git("init", "-q", "node_modules/fork")

    plan = now.cleanup(dry_run=True, discard_ignored=True)
    assert plan.kept == [] and (now.path / "src/a.pyc").exists()
    done = now.cleanup(discard_ignored=True)
    assert (done.kept_directory, done.unmerged_ref) == (None, "refs/remotes/node-local/now")
    assert not (now.path.parent / "rescued").exists()
    assert now.on_pm("for-each-ref", "refs/remotes/node-local/now")  # It is not merged.

    kept = Path(later.cleanup().kept_directory)
    assert (kept / "src/a.pyc").exists()
    assert "discarded its ignored files" in pm.ctl("cleanup", "later", "--discard-ignored").stdout
    assert [path.name for path in kept.glob("*/*")] == ["fork"]

    assert pm.ctl_json("gc", "--execute")["items"] == []
    pm.ctl("gc", "--older-than", "0", "--execute")
    assert not kept.exists()


def test_a_dry_run_keeps_no_more_than_the_cleanup_does(sandbox, local, local_client, project):
    traits.allow_local_submodules(local)
    traits.add_submodule(sandbox, project)
    local.write(project / ".orca-fleet.toml", 'copy = ".env"')
    local.write(project / ".env", "A=1")
    Site(local, local, project).call(local_client, "fix", command="test -e vendor/lib/lib.txt")
    assert local_client.wait("fix").jobs[0].job.exit_code == 0

    for dry_run in (True, False):
        assert local_client.cleanup("fix", dry_run=dry_run, local_project=str(project)).kept == []
