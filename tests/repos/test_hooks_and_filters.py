"""The user's git hooks and filters run in the login environment, after what they need."""

from pathlib import Path

import pytest

from tests.support import repositories, repository_traits
from tests.support.workers import Site


@pytest.fixture
def site(local, project):
    return Site(local, local, project)


def use_filter(local, project, files):
    repositories.commit(local, project, {".gitattributes": "*.txt filter=shout\n", **files})
    local.git(project, "push", "-q")


def test_a_husky_hook_runs_once_after_setup_in_the_login_environment(site, local, local_client):
    script = 'echo "$FROM_LOGIN $*" >> ran'
    repository_traits.add_husky_hook(local, site.project, "post-checkout", script)
    local.write(".profile", "export FROM_LOGIN=yes\n", append=True)
    local.sh(repository_traits.INSTALL_HUSKY, cwd=site.project)
    [warning] = site.call(local_client, "no-hooks").warnings
    assert "the git hooks in .husky" in warning and "setup_command" in warning

    local.git(site.root, "config", "core.hooksPath", ".husky")
    local.configure("local", max_workers=3)
    [warning] = site.call(local_client, "no-setup").warnings
    assert "post-checkout exited" in warning and "husky.sh" in warning

    site.configure_project(setup_command=repository_traits.INSTALL_HUSKY)
    spawned = site.call(local_client, "fix")
    assert spawned.warnings == []
    assert Path(spawned.worktree, "ran").read_text() == f"yes {'0' * 40} {spawned.base_sha} 1\n"


def test_global_hooks_that_fail_stop_neither_provision_nor_spawn(local, project, local_client):
    for name in ("post-checkout", "reference-transaction"):
        local.write(f"hooks/{name}", "#!/bin/sh\necho refused; exit 1\n").chmod(0o755)
    local.git(project, "config", "--global", "core.hooksPath", local.home / "hooks")

    local.ctl("provision", "-n", "local", cwd=project)

    site = Site(local, local, project, local.home / "orca/project")
    [warning] = site.call(local_client, "fix").warnings
    assert "post-checkout exited 1" in warning


def test_git_crypt_follows_the_nodes_clone_and_the_key_stays_on_the_pm(site, local, local_client):
    key = repository_traits.add_git_crypt(local, site.project, {"db.secret": "hunter2"})

    locked = site.call(local_client, "locked")

    assert b"GITCRYPT" in Path(locked.worktree, "db.secret").read_bytes()
    assert "encrypted" in locked.warnings[0] and "git-crypt unlock" in locked.warnings[0]
    local.git(site.root, "crypt", "unlock", key)
    unlocked = site.call(local_client, "unlocked")
    tree = Path(unlocked.worktree)
    assert unlocked.warnings == [] and (tree / "db.secret").read_text() == "hunter2"
    repositories.commit(local, tree, {"new.secret": "swordfish"})
    assert "swordfish" not in local.git(tree, "cat-file", "blob", "HEAD:new.secret")
    local_client.cleanup("unlocked", force_with_reason="finished")
    assert (site.root / ".git/git-crypt/keys/default").read_bytes() == key.read_bytes()


def test_git_crypt_can_be_unlocked_by_the_setup_command(site, local, local_client):
    key = repository_traits.add_git_crypt(local, site.project, {"db.secret": "hunter2"})
    site.configure_project(setup_command=f"git-crypt unlock {key}")
    for session in ("first", "second"):
        spawned = site.call(local_client, session)
        assert (spawned.warnings, Path(spawned.worktree, "db.secret").read_text()) == (
            [],
            "hunter2",
        )


def test_a_filter_has_the_login_environment_in_spawn_and_afterwards(site, local, local_client):
    use_filter(local, site.project, {"note.txt": "quiet"})
    local.write("tools/shout", '#!/bin/sh\ntest -n "$FROM_LOGIN" && tr "$@"\n').chmod(0o755)
    local.write(".profile", "export FROM_LOGIN=yes\n", append=True)
    local.configure("local", shell_init="PATH=~/tools:$PATH")
    for key, value in {"smudge": "shout a-z A-Z", "clean": "shout A-Z a-z", "required": 1}.items():
        local.git(site.root, "config", f"filter.shout.{key}", value)

    tree = Path(site.spawn("fix")["worktree"])

    assert (tree / "note.txt").read_text() == "QUIET"
    (tree / "note.txt").write_text("EDITED")
    [rescued] = local.ctl_json("cleanup", "fix", "--force-with-reason", "test")["rescue_refs"]
    assert local.git(site.project, "show", f"{rescued['ref']}:note.txt") == "edited"


def test_a_filter_may_need_the_setup_command(site, local, local_client):
    use_filter(local, site.project, {"note.txt": "quiet"})
    local.git(site.project, "config", "filter.shout.clean", "cat")
    [warning] = site.call(local_client, "absent").warnings
    assert "filter shout" in warning and "note.txt" in warning

    local.git(site.root, "config", "filter.shout.smudge", "sh .venv/shout")
    assert site.refused(local_client, "broken").code == "FILTER_FAILED"
    site.assert_workers(1)

    site.configure_project(setup_command="mkdir .venv && echo 'tr a-z A-Z' > .venv/shout")
    assert Path(site.call(local_client, "fix").worktree, "note.txt").read_text() == "QUIET"
