import json
import shutil

import pytest

from tests.support import repositories
from tests.support.machines import OPEN_POLICY


def entry(pm, name="gpu1"):
    return json.loads(pm.config_file.read_text())["remote_nodes"][name]


def snapshot(machine):
    """Every file but locks, and those that note a fetch."""
    return {
        path: (path.stat().st_mtime_ns, path.read_bytes())
        for path in machine.home.rglob("*")
        if path.is_file()
        and path.name not in ("FETCH_HEAD", "fetches.json", "in-use", "install.lock")
    }


def provision(pm, project, *flags, node="local", **options):
    return pm.ctl("provision", "-n", node, "--json", *flags, cwd=project, **options)


def test_a_bare_machine_gets_a_build_a_policy_a_clone_and_an_entry(sandbox, pm, project):
    node = sandbox.add_node(installed=False, configured=False, home="my home é")
    node.policy_file.unlink()
    (node.home / ".gitconfig").unlink()

    first = provision(pm, project, node="gpu1").json

    root = node.home / "orca/project"
    assert (first["changed"], first["policy"], first["git_source"]) == (True, "copied", "origin")
    assert first["probe"]["base_sha"] == pm.git(project, "rev-parse", "HEAD")
    assert entry(pm)["enabled"] and entry(pm)["remote_root"] == "~/orca/project"
    assert node.policy_file.read_bytes() == pm.policy_file.read_bytes()
    assert node.git(root, "status", "-sb") == "## main...origin/main"
    assert (root / "README.md").read_text() == "A project.\n"
    assert node.git(root, "config", "user.email") == "test@example.invalid"

    before = snapshot(node) | snapshot(pm)
    assert "nothing changed" in pm.ctl("provision", "-n", "gpu1", cwd=project).stdout
    assert [path for path, _ in (snapshot(node) | snapshot(pm)).items() ^ before.items()] == []


def test_with_no_repository_the_node_is_ready_for_jobs(pm):
    assert "ready for jobs" in pm.ctl("provision", "-n", "local").stdout
    assert entry(pm, "local") == {"enabled": True}


def test_an_empty_repository_is_a_warning_unless_it_was_named(local):
    local.run("git", "init", "-q", "empty")
    assert "has no branch" in provision(local, local.home / "empty").stderr
    named = provision(local, local.home, "--local-project", "empty", code=3)
    assert named.json["error"]["code"] == "NO_BASE"


def test_a_node_that_cannot_reach_origin_is_served_by_the_pm(pm, node, project):
    origin = pm.git(project, "remote", "get-url", "origin")
    node.write(".gitconfig", f'[url "{node.home}/closed"]\ninsteadOf = {origin}\n', append=True)

    done = provision(pm, project, node="gpu1")

    assert "cannot reach origin" in done.stderr and done.json["git_source"] == "pm"
    assert [p["git_source"] for p in entry(pm)["projects"].values()] == ["pm"]
    root = node.home / "orca/project"
    assert node.git(root, "rev-parse", "HEAD") == pm.git(project, "rev-parse", "HEAD")
    assert not provision(pm, project, node="gpu1").json["changed"]


def test_a_repository_with_no_origin_keeps_its_key_when_it_is_moved(local, project):
    local.git(project, "remote", "remove", "origin")
    first = provision(local, project)
    assert "has no origin" in first.stderr and first.json["git_source"] == "pm"
    assert (local.home / "orca/project/README.md").exists()

    again = provision(local, project.rename(local.home / "moved")).json
    assert (again["repository"], again["changed"]) == (first.json["repository"], False)


def test_a_shallow_clone_cannot_serve_a_node_and_the_hint_says_so(local, project):
    repositories.commit(local, project, {"second": "x"})
    local.run("git", "clone", "-q", "--depth=1", f"file://{project}", "shallow")
    local.git("shallow", "remote", "remove", "origin")
    refused = provision(local, local.home / "shallow", code=3)
    assert "--unshallow" in refused.stderr and refused.stderr.count("sending") == 1


def test_two_repositories_of_one_name_get_a_clone_each(sandbox, local):
    ours = repositories.make_project(sandbox, "ours/team/app", {"who": "ours"})
    theirs = repositories.make_project(sandbox, "theirs/team/app", {"who": "theirs"})

    local.ctl("config", "set", "-n", "local", "setup_command", "make", cwd=theirs)

    roots = [provision(local, project).json["remote_root"] for project in (ours, theirs)]

    found = [(local.home / root.removeprefix("~/") / "who").read_text() for root in roots]
    assert found == ["ours", "theirs"]
    assert entry(local, "local")["remote_root"] == roots[0]
    refused = provision(local, theirs, "--remote-root", roots[0], code=3)
    assert refused.json["error"]["code"] == "REMOTE_NODE_WRONG_REPOSITORY"


def test_a_clone_that_the_user_has_is_used_and_left_as_it_is(sandbox, local, project):
    mirror = sandbox.root / "mirror"
    shutil.copytree(sandbox.root / "origins/project.git", mirror)
    local.run("git", "clone", "-q", mirror, "mine")
    local.git("mine", "checkout", "-qb", "experiment")
    local.write("mine/README.md", "edited")

    assert provision(local, project, "--remote-root", "mine").json["remote_root"] == "mine"

    assert local.git("mine", "status", "-sb") == "## experiment\n M README.md"


def test_a_directory_of_other_files_is_never_cloned_into(local, project):
    local.write("orca/project/notes.txt", "mine")
    refused = provision(local, project, "--remote-root", "~/orca/project", code=3)
    assert refused.json["error"]["code"] == "REMOTE_NODE_ROOT_NOT_GIT"

    assert provision(local, project).json["remote_root"].startswith("~/orca/project-")
    assert [path.name for path in (local.home / "orca/project").iterdir()] == ["notes.txt"]


def test_a_clone_that_was_cut_short_is_finished(local, project):
    (local.home / "orca/project/.orca-cloning").mkdir(parents=True)
    local.git("orca/project", "init", "-q")

    provision(local, project)

    assert sorted(p.name for p in (local.home / "orca/project").iterdir()) == [".git", "README.md"]


def test_two_repositories_provisioned_at_once_are_not_mixed_up(sandbox, local):
    projects = [repositories.make_project(sandbox, f"{who}/app", {"who": who}) for who in "abc"]
    running = [local.start("orca-ctl", "provision", "-n", "local", cwd=p) for p in projects]
    assert [process.wait() for process in running] == [0, 0, 0]

    for who, project in zip("abc", projects, strict=True):
        root = local.ctl("config", "get", "-n", "local", "remote_root", cwd=project).stdout.strip()
        assert (local.home / root.removeprefix("~/") / "who").read_text() == who


def test_skip_clone_records_the_place_and_makes_nothing(local, project):
    provision(local, project, "--skip-clone", "--remote-root", "later")
    assert entry(local, "local")["remote_root"] == "later"
    assert not (local.home / "later").exists()


def test_the_nodes_own_policy_is_replaced_only_on_request(pm, node):
    strict = json.dumps({**OPEN_POLICY, "hosts": {}})
    node.write(node.policy_file, strict)

    assert provision(pm, pm.home, node="gpu1").json["policy"] == "kept"
    assert node.policy_file.read_text() == strict
    assert provision(pm, pm.home, "--replace-policy", node="gpu1").json["policy"] == "replaced"
    assert node.policy_file.read_bytes() == pm.policy_file.read_bytes()
    assert node.policy_file.with_suffix(".json.previous").read_text() == strict


def test_credentials_in_origins_url_reach_neither_the_config_nor_the_node(pm, node, project):
    origin = pm.git(project, "remote", "get-url", "origin")
    pm.git(project, "remote", "set-url", "origin", "ssh://me:s3cret@forge.invalid/team/app.git")
    pm.set_env(GIT_SSH_COMMAND=pm.add_program("forge", f"exec git upload-pack '{origin}'"))
    pm.set_env(GIT_SSH_VARIANT="simple")
    node.git(node.home, "config", "--global", "core.sshCommand", "false")

    done = provision(pm, project, node="gpu1")

    assert done.json["repository"] == "forge.invalid/team/app"
    seen = [pm.config_file, node.home / "orca/app/.git/config"]
    assert "s3cret" not in "".join([done.stdout, done.stderr, *(p.read_text() for p in seen)])


@pytest.mark.parametrize(
    ("flags", "code", "said"),
    [
        (["--local-project", "nowhere"], 64, "not a directory"),
        (["--local-project", "bin"], 64, "not in a git checkout"),
        (["--python", "/bin/false"], 3, "CPython 3.10"),
    ],
)
def test_a_refusal_records_nothing(pm, flags, code, said):
    assert said in provision(pm, pm.home, *flags, code=code).stderr
    assert not pm.config_file.exists()
