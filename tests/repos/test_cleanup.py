"""When a cleanup is allowed, and what it does when something goes wrong."""

import itertools
import json
import shutil
import time
from pathlib import Path
from types import SimpleNamespace

import pytest

from node_agent.handlers import delivery as handlers
from node_agent.jobs import stop
from node_agent.protocol.delivery import Inspect, Remove, Rescue
from node_agent.protocol.errors import OrcaError
from node_agent.protocol.frames import NodeSettings
from node_agent.protocol.run import ProcessInfo
from node_agent.system.context import Context
from node_agent.system.process import programs
from node_agent.system.process.sweep import Swept
from node_agent.system.store import disk, host
from node_agent.workers.cleanup import removal as removal_steps
from node_agent.workers.repos import cleanups
from tests.repos.conftest import is_supervisors_cache
from tests.support import gh

CONTEXT = Context(NodeSettings("local"), SimpleNamespace(note=print))


@pytest.fixture
def on_node():
    """For calling the node's handlers in this process, which must then take it for its host."""
    host.identity.cache_clear()
    yield
    host.identity.cache_clear()


def rescue_here():
    job_id = handlers.inspect(Inspect("fix"), CONTEXT).job_id
    rescued = handlers.rescue(Rescue(session="fix", job_id=job_id), CONTEXT)
    return Remove("fix", job_id, [ref.sha for ref in rescued.rescue_refs])


def test_an_unfinished_worker_is_refused_until_forced_and_the_reason_is_kept(worker):
    worker.report("blocked")
    gh.install(worker.node, gh.pull(7, "OPEN", worker.branch, worker.git("rev-parse", "HEAD")))
    refused = worker.pm.ctl("cleanup", "fix", code=1).stderr
    assert "job: running; STATUS.json: blocked; pull request: open" in refused
    worker.pm.ctl("cleanup", "fix", "--force-with-reason", " ", code=64)
    assert worker.status().state == "running"

    worker.pm.ctl("cleanup", "fix", "--force-with-reason", "superseded")

    worker.site.assert_workers(0)
    assert (worker.status().state, worker.status().cleaned_up) == ("stopped", True)
    [on_pm] = worker.site.project.glob(".git/orchestration/forced-cleanups/fix-*.json")
    assert json.loads(on_pm.read_text())["cleanup"]["forced_reason"] == "superseded"
    again = worker.cleanup()
    assert (again.state, again.forced_reason) == ("already_cleaned", "superseded")


@pytest.mark.parametrize("sign", ["ended", "Completed", "failed", "MERGED", "CLOSED"])
def test_each_sign_of_having_finished_permits_it(worker, sign):
    tip = worker.commit({"a": "x"})
    if sign == "ended":
        worker.client.stop("fix")
    elif sign.isupper():
        gh.install(worker.node, gh.pull(7, sign, worker.branch, tip))
    else:
        worker.report(sign)

    done = worker.cleanup()

    worker.site.assert_workers(0)
    assert (done.state, done.was_running) == ("cleaned", sign != "ended")
    assert [ref.sha for ref in done.rescue_refs] == ([] if sign == "MERGED" else [tip])
    assert done.kept_directory is None


def test_the_pms_gh_is_asked_when_the_nodes_cannot_tell(remote_worker):
    worker = remote_worker
    merged = worker.commit({"a": "x"})
    later = worker.commit({"b": "after the merge"})
    gh.install(worker.pm, gh.pull(7, "MERGED", worker.branch, merged))

    shown = worker.pm.ctl("cleanup", "fix").stdout

    ref = f"refs/orca/rescue/gpu1/fix/branch-{later[:10]}"
    assert "#7 is merged" in shown and ref in shown
    assert worker.on_pm("show", f"{ref}:b") == "after the merge"


def test_a_dry_run_shows_the_plan_and_changes_nothing(worker):
    worker.commit({".gitignore": "*.bin\n"})
    worker.write({"draft.py": "x", "model.bin": "x"})
    worker.report("done")
    repositories = (worker.site.root / ".git", worker.site.project / ".git", worker.path)

    def files():
        found = (path for root in repositories for path in root.rglob("*") if path.is_file())
        return {path: path.read_bytes() for path in found if not is_supervisors_cache(path)}

    before = files()
    shown = worker.pm.ctl("cleanup", "fix", "--dry-run").stdout
    assert files() == before and worker.status().state == "running"
    for part in ("would stop", "/branch-", "uncommitted files (1)", "model.bin", "would remove"):
        assert part in shown


def test_the_entry_of_a_node_that_is_gone_is_dropped_only_by_force(remote_worker):
    pm, site = remote_worker.pm, remote_worker.site
    remote_worker.node.relay.close()
    assert "--force-with-reason" in pm.ctl("cleanup", "fix", code=65).stderr
    forced = ("cleanup", "fix", "--force-with-reason", "the machine was returned")
    assert pm.ctl_json(*forced, "--dry-run")["state"] == "planned" and site.ledger()
    assert pm.ctl_json(*forced)["state"] == "dropped" and not site.ledger()


def test_force_does_not_take_one_dropped_link_for_a_node_that_is_gone(remote_worker):
    remote_worker.client.close()
    remote_worker.node.relay.cut_after(down=1)
    assert remote_worker.cleanup(force_with_reason="superseded").state == "cleaned"
    assert remote_worker.node.relay.cuts == 1


def test_nothing_is_deleted_if_the_pm_cannot_take_the_rescue(worker):
    worker.write({"draft.py": "precious"})
    worker.report("done")
    obstacle = worker.pm.write(worker.site.project / ".git/refs/orca", "in the way")

    assert "nothing was deleted" in worker.pm.ctl("cleanup", "fix", code=3).stderr
    worker.site.assert_workers(1)

    obstacle.unlink()
    assert worker.on_pm("show", f"{worker.cleanup().rescue_refs[0].ref}:draft.py") == "precious"


def test_nothing_is_deleted_if_ignored_files_cannot_be_moved(worker):
    worker.report("done")
    worker.node.write(worker.path.parent / "rescued", "in the way")
    with pytest.raises(OrcaError, match="RESCUE_FAILED"):
        worker.cleanup()
    assert (worker.path / "README.md").exists() and worker.site.traces()["branches"] == 1


def test_a_survivor_ends_it_with_70(worker, on_node, monkeypatch):
    worker.report("done")
    monkeypatch.setattr(stop, "stop", lambda *_: Swept(survivors=[ProcessInfo(42, "stuck")]))
    with pytest.raises(OrcaError, match=r"stuck \(42\)") as raised:
        rescue_here()
    assert raised.value.exit_code == 70
    worker.site.assert_workers(1)


def test_an_edit_after_the_rescue_stops_the_removal(worker, on_node):
    worker.report("done")
    removal = rescue_here()
    worker.write({"README.md": "typed by hand just now"})
    with pytest.raises(OrcaError, match="changed the worktree"):
        handlers.remove(removal, CONTEXT)
    assert (worker.path / "README.md").read_text() == "typed by hand just now"


def test_another_job_in_the_worktree_is_not_pulled_from_under(worker):
    worker.report("done")
    worker.pm.ctl("launch", "train", "--workdir", worker.path, "--", "sleep", 600)
    with pytest.raises(OrcaError, match="train is running in"):
        worker.cleanup(force_with_reason="anyway")
    assert worker.status().state == "running"


def test_the_name_and_the_branch_can_be_used_again(hire):
    first = hire()
    collected = first.commit({"a": "only on the PM after this"})
    first.client.collect("fix")
    first.report("done")
    assert first.cleanup().rescue_refs == []

    second = hire("next")
    second.commit({"b": "x"})
    assert first.cleanup().state == "already_cleaned"
    second.client.collect("next")
    assert second.on_pm("for-each-ref", "--contains", collected, "refs/orca/rescue")
    hire("fix", branch="other")


def test_a_removal_killed_at_any_step_is_finished_by_repeating_it(worker, on_node, monkeypatch):
    worker.commit({".gitignore": "*.bin\n", "src/a.py": "committed"})
    worker.write({"src/a.py": "edited", "src/model.bin": "ignored"})
    worker.client.stop("fix")
    places = (worker.site.root.parent, Path(host.state_dir()))
    for place in places:
        shutil.copytree(place, f"{place}.before", symlinks=True)

    for survived in itertools.count():
        for place in places:
            shutil.rmtree(place)
            shutil.copytree(f"{place}.before", place, symlinks=True)
        removal = rescue_here()
        with monkeypatch.context() as patch:
            die_at_change(patch, survived)
            try:
                handlers.remove(removal, CONTEXT)
                break
            except KeyboardInterrupt:
                pass
        done = handlers.remove(rescue_here(), CONTEXT)
        kept = Path(done.kept_directory)
        assert [path.name for path in kept.rglob("*")] == ["src", "model.bin"]
        assert [ref.sha for ref in done.rescue_refs] == removal.fetched
        assert (
            worker.node.git(worker.site.root, "show", f"{removal.fetched[1]}:src/a.py") == "edited"
        )
        assert not worker.path.exists() and worker.site.traces()["registered"] == 0
        assert worker.site.traces()["branches"] == worker.site.traces()["leases"] == 0
    assert survived > 10


@pytest.mark.parametrize("files", [{}, {"a.py": "committed"}], ids=["no commit", "a commit"])
@pytest.mark.parametrize("step", ["_remove_git_dir", "_remove_branch"])
def test_a_sandboxed_workers_removal_is_finished_whatever_of_it_has_gone(
    local, project, hire, on_node, monkeypatch, bubblewrap, files, step
):
    # Directly in the home, even the directory that holds the trees is absent from the sandbox.
    clone = (local.home / "clones" / project.name).rename(local.home / "clone")
    local.configure("local", remote_root=clone)
    worker = hire(sandbox=True)
    for name, text in files.items():
        worker.client.run(f"echo {text} > {name}; git add .; git commit -m Add", in_session="fix")
    worker.client.stop("fix")
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr(removal_steps, step, lambda *_: 1 / 0)
        handlers.remove(rescue_here(), CONTEXT)

    done = worker.cleanup()
    assert (done.state, len(done.rescue_refs)) == ("cleaned", len(files))
    worker.site.root = clone
    worker.site.assert_workers(0)


def die_at_change(patch, survived):
    changes = itertools.count()

    def mortal(function, is_change):
        def call(*arguments, **options):
            if is_change(arguments[0]) and next(changes) >= survived:
                raise KeyboardInterrupt
            return function(*arguments, **options)

        return call

    for name in ("rename", "unlink", "remove_directory", "make_directory"):
        patch.setattr(disk, name, mortal(getattr(disk, name), lambda _: True))
    patch.setattr(programs, "run", mortal(programs.run, lambda argv: "update-ref" in argv))


def test_kept_files_go_after_14_days_and_no_sooner(worker, on_node, monkeypatch):
    worker.commit({".gitignore": "*.bin\n"})
    worker.write({"model.bin": "x"})
    worker.report("done")
    kept, now = worker.cleanup().kept_directory, time.time()
    for days, execute, listed, left in (
        (13, True, [], True),
        (15, False, [kept], True),
        (15, True, [kept], False),
    ):
        with monkeypatch.context() as patch:
            patch.setattr(time, "time", lambda days=days: now + days * 86400)
            assert (cleanups.remove_expired(execute), Path(kept).exists()) == (listed, left)
