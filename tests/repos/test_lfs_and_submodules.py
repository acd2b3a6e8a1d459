"""LFS objects and commits inside submodules come home, and the suggested merge works."""

import hashlib

import pytest

from tests.repos.conftest import Worker
from tests.support import repositories
from tests.support import repository_traits as traits
from tests.support.workers import Site

WEIGHTS = "weights " * 300_000


@pytest.fixture
def start(local, project):
    """Spawn a worker, once the test has prepared `project`."""
    local.add_program("gh", "exit 1")
    traits.allow_local_submodules(local)
    local.git(local.home, "lfs", "install", "--skip-repo")
    with local.client("local") as client:

        def spawn(**options):
            worker = Worker(Site(local, local, project), client, **options)
            worker.git("submodule", "update", "-q", "--init", "--recursive")
            return worker

        yield spawn


def collect_and_merge(worker):
    said = worker.pm.ctl("collect", "fix", cwd=worker.site.project)
    suggestion = said.stderr.partition("by hand: ")[2].partition("; orca-ctl")[0]
    worker.pm.sh(suggestion, cwd=worker.site.project)
    return said.stdout


def test_lfs_objects_of_every_commit_and_of_rescued_edits_come_home(pm, project, start):
    traits.add_lfs(pm, project, {"old.bin": "old"})
    worker = start()
    worker.commit({"model.bin": "first"})
    worker.commit({"model.bin": WEIGHTS})

    collect_and_merge(worker)

    assert (project / "model.bin").read_text() == WEIGHTS
    worker.write({"draft.bin": "uncommitted"})
    [edits] = worker.cleanup(force_with_reason="a test").rescue_refs
    for commit, name, text in (("HEAD~", "model", "first"), (edits.ref, "draft", "uncommitted")):
        assert worker.on_pm("cat-file", "--filters", f"{commit}:{name}.bin") == text


def test_a_damaged_lfs_object_is_named_and_not_stored(pm, project, start):
    traits.add_lfs(pm, project, {"old.bin": "old"})
    worker = start()
    worker.commit({"model.bin": "new"})
    oid = hashlib.sha256(b"new").hexdigest()
    [stored] = worker.site.root.glob(f".git/lfs/objects/*/*/{oid}")
    stored.write_text("rot")

    assert oid[:12] in worker.client.collect("fix").warnings[0]
    assert not list(project.glob(f".git/lfs/**/{oid}"))


@pytest.mark.parametrize("on_pm", ["initialised", "never initialised"])
def test_commits_in_a_submodule_come_home(sandbox, pm, project, start, on_pm):
    library = traits.add_submodule(sandbox, project)
    if on_pm != "initialised":
        pm.git(project, "submodule", "deinit", "-q", "--all")
        pm.run("rm", "-rf", project / ".git/modules")
    worker = start(verify_cmds=["grep -q large vendor/lib/patch.bin"])
    files = {".gitattributes": "*.bin filter=lfs\n", "patch.bin": "large"}
    repositories.commit(pm, worker.path / "vendor/lib", files)
    worker.commit({})

    assert "vendor/lib are not at its origin" in collect_and_merge(worker)

    assert (project / "vendor/lib/patch.bin").read_text() == "large"
    origins = (pm.git(d, "remote", "get-url", "origin") for d in (library, project / "vendor/lib"))
    assert len(set(origins)) == 1
    worker.write({"untracked": "so that a fresh checkout is verified"})
    assert worker.client.collect("fix", verify=True).verified


def test_cleanup_fetches_a_nested_submodules_commit_that_nothing_points_to(
    sandbox, pm, project, start
):
    library = traits.add_submodule(sandbox, project)
    traits.add_submodule(sandbox, library, "inner", "inner")
    pm.git(project, "submodule", "update", "-q", "--remote")
    repositories.commit(pm, project, {})
    pm.git(project, "submodule", "update", "-q", "--init", "--recursive")
    traits.push(pm, project)
    worker = start()
    sha = repositories.commit(pm, worker.path / "vendor/lib/inner", {"patch": "x"})
    worker.report("done")

    worker.cleanup()

    assert pm.git(project / "vendor/lib/inner", "for-each-ref", "--contains", sha, "refs/orca")


def test_cleanup_keeps_nothing_of_an_untouched_submodule_and_all_of_an_edited_one(
    sandbox, project, start
):
    traits.add_submodule(sandbox, project)
    worker = start()
    assert worker.cleanup(force_with_reason="a test").kept_directory is None

    worker = Worker(worker.site, worker.client)
    worker.git("submodule", "update", "-q", "--init")
    worker.write({"vendor/lib/lib.txt": "edited"})
    assert worker.cleanup(force_with_reason="a test").kept == [".git-modules/", "vendor/lib/"]
