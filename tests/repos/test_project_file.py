"""`.orca-fleet.toml` and `.worktreeinclude`, and the config that a short spawn relies on."""

import stat

import pytest

from controller import repository
from controller.repository import project_file
from controller.repository.copy_list import CopyList
from node_agent.protocol.errors import OrcaError
from node_agent.workers.agents.secrets import keys_in_text
from tests.support import repositories
from tests.support.workers import Site

SECRET = "s3cret-value-of-the-pm"
SETTINGS = """\
backend = "custom"
setup = "cp .env from-setup.o"
verify = ["grep API_KEY .env", "test -f from-setup.o"]
copy = [".env", "tools/", "absent"]
"""


def read(tmp_path, content):
    data = content if isinstance(content, bytes) else content.encode()
    (tmp_path / project_file.NAME).write_bytes(data)
    return project_file.read(str(tmp_path))


def test_a_file_saved_on_windows_reads_the_same(tmp_path):
    assert read(tmp_path, "\ufeff" + SETTINGS.replace("\n", "\r\n")) == read(tmp_path, SETTINGS)
    assert read(tmp_path, 'verify = "npm test"').verify == ["npm test"]


@pytest.mark.parametrize(
    ("content", "words"),
    [
        ('# Ours\n\nverfy = ["x"]', "line 3: 'verfy' is not a known key; the nearest is verify"),
        ('setup = "a"\n[project]\nx = 1', "line 2: 'project' is not a known key"),
        ('setup = "a"\nbackend = “codex”', "line 2: Invalid value"),
        ('setup = "a"\nverify = ["x"\n', "line 2: Unclosed array"),
        ("\nverify = [1]", "line 2: verify: Expected `str`, got `int`"),
        ('setup = "npm\xa0ci"', "line 1: setup has a no-break space"),
        ('setup =\xa0"npm ci"', "line 1: Invalid value: the line has a no-break space"),
        ('allow = [" "]', "line 1: allow has an entry that is empty"),
        ('copy = ["../.env"]', "line 1: copy takes paths inside the checkout"),
        ("trust_worktree = true", "line 1: trust_worktree is for each user to choose"),
        (SETTINGS.encode("utf-16"), "not UTF-8"),
    ],
)
def test_a_bad_file_is_refused_with_its_line(tmp_path, content, words):
    with pytest.raises(OrcaError) as refusal:
        read(tmp_path, content)
    assert words in refusal.value.message and refusal.value.exit_code == 64


def test_the_secrets_in_a_copied_file_are_told_from_its_other_values():
    text = (
        'NODE_ENV=development\r\nSECRET_KEY_BASE="two words here" # Ours\nTOKENIZER=gpt2-medium\n'
        'DB=postgres://app:db-password@db/app\n{"apiKey": "from-json"}\n//npm/:_authToken=npm_12345'
    )
    assert {*keys_in_text(text)} == {"two words here", "db-password", "from-json", "npm_12345"}


@pytest.mark.parametrize("line_break", ["\n", "\r\n", "\\n"])
def test_each_line_of_a_private_key_is_a_secret_and_a_certificate_is_none(line_break):
    lines = ["MIIEvQIBADANBgkqhkiG9w0B/+", "AQEFAASCBKcwggSjAgEAAo=="]
    key = line_break.join(
        ["-----BEGIN RSA PRIVATE KEY-----", *lines, "-----END RSA PRIVATE KEY-----"]
    )
    certificate = "-----BEGIN CERTIFICATE-----\nMIIDdzCCAl+gAwIBAgIE\n-----END CERTIFICATE-----"
    assert keys_in_text(f"{key}\n{certificate}\n") == lines


def test_a_random_token_is_a_secret_under_any_name_or_none():
    token = "4eC39HqLyjWDarjtT1zdp7dc"
    assert keys_in_text(f"MODEL=meta-llama-3-70b-instruct\nSTRIPE=sk_test_{token}\n") == [token]
    assert keys_in_text(f"{token}\n") == [token]


def test_a_copied_secret_is_hidden_in_the_log_and_in_a_failed_set_up(local, project, local_client):
    site = Site(local, local, project)
    local.write(project / ".env", f"API_KEY={SECRET}\n")
    local.write(project / project_file.NAME, 'copy = ".env"\nsetup = "cat .env; false"')
    assert "API_KEY=[hidden]" in site.refused(local_client, "fix").message

    local.write(project / project_file.NAME, 'copy = ".env"')
    site.call(local_client, "fix", command="cat .env")
    local_client.wait("fix")
    assert f"API_KEY={'*' * len(SECRET)}" in local.ctl("logs", "fix").stdout


def test_an_unknown_backend_is_refused_with_its_line(pm, project):
    pm.write(project / project_file.NAME, '# Ours\nbackend = "cladue"\n')
    said = pm.ctl("spawn", "fix", "-n", "local", cwd=project, code=64).stderr
    assert f"{project_file.NAME}, line 2: there is no backend 'cladue'" in said


def test_too_much_to_copy_is_refused(local, project):
    local.write(project / ".worktreeinclude", "data/\n")
    local.write(project / "data/big", "x" * (16 << 20 | 1))
    with pytest.raises(OrcaError, match="data/big, the files to copy are over 16 MiB"):
        CopyList(repository.require(str(project))).read()


def test_a_first_spawn_is_told_all_that_it_lacks_and_then_needs_only_a_task(pm, local, project):
    def spawn(*words, code=0):
        return pm.ctl_json("spawn", *words, "--command", "sleep 600", cwd=project, code=code)

    pm.configure("other", enabled=False)
    pm.configure("local", enabled=True)
    missing = spawn("fix", "the task", code=64)["error"]
    assert missing["message"] == "say which node, and say which agent"
    assert "defaults.node" in missing["hint"] and "defaults.backend" in missing["hint"]

    pm.ctl("config", "set", "defaults.node", "local")
    pm.write(project / project_file.NAME, 'backend = "codex"\nsetup = "false"\nverify = ["false"]')
    pm.ctl("config", "set", "defaults.backend", "custom")
    pm.ctl("config", "set", "-n", "local", "setup_command", "true", cwd=project)
    assert "--provision" in spawn("fix", "the task", code=3)["error"]["hint"]
    made = spawn("fix", "the task", "--provision", "--verify-cmd", "true")

    assert (made["node"], made["branch"], made["backend"]) == ("local", "fix", "custom")
    assert "the task" in (pm.home / made["worktree"] / ".orca-worker/TASK.md").read_text()
    assert pm.ctl_json("collect", "fix")["verify_cmds"] == ["true"]
    pm.write(project / project_file.NAME, 'allow = ["make"]')
    pm.ctl("config", "set", "defaults.trust_worktree", "true")
    assert spawn("fix", "the task", "--verify-cmd", "true")["repeated"]


def test_copied_files_reach_the_worktree_and_nothing_else(local, project, hire):
    repositories.commit(local, project, {project_file.NAME: SETTINGS, ".gitignore": "*.o\n"})
    # Nothing that the node has ignores these files.
    local.write(project / ".env", f"export API_KEY='{SECRET}'\n").chmod(0o640)
    local.write(project / "tools/run [1].sh", "true").chmod(0o755)
    local.write(project / ".worktreeinclude", "\ufeff# Ours\r\n*.pem\r\n!public.pem\r\n")
    local.write(project / "public.pem", "")
    (project / "key.pem").symlink_to(local.write("elsewhere.pem", SECRET))

    worker = hire(dirty=True)

    def mode(name):
        return stat.S_IMODE((worker.path / name).lstat().st_mode)

    assert (mode(".env"), mode("tools/run [1].sh")) == (0o640, 0o755)
    assert SECRET in (worker.path / "from-setup.o").read_text()
    assert (worker.path / "key.pem").read_text() == SECRET
    added = worker.git("show", "--format=", "--name-only").split()
    assert added == [".worktreeinclude", "public.pem"]
    assert worker.git("status", "--porcelain") == ""
    (warning,) = worker.site.call(worker.client, "fix", dirty=True).warnings
    assert "copy absent, which your checkout does not have" in warning

    worker.commit({"work.py": ""})
    worker.git("add", "--force", ".env")
    worker.git("commit", "-qm", "Add the settings")
    worker.report("done")
    (refused,) = worker.client.land(["fix"], local_project=str(project)).workers
    assert "its commits hold .env" in refused.problem.message
    worker.git("reset", "-q", "--soft", "HEAD~1")
    worker.write({"unfinished": "This makes verification use a scratch checkout."})
    assert worker.client.collect("fix", verify=True).verified

    (worker.path / "from-setup.o").unlink()
    cleaned = worker.cleanup()
    assert cleaned.rescue_refs and cleaned.kept_directory is None
    for rescued in cleaned.rescue_refs:
        assert SECRET not in worker.on_pm("log", "--patch", rescued.ref)
    stored = [path for path in (local.home / ".local/state").rglob("*") if path.is_file()]
    assert not [path for path in stored if SECRET.encode() in path.read_bytes()]
