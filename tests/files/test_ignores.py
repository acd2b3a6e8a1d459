import subprocess

import pytest

from node_agent.system.process import programs
from tests.files.trees import contents, failure, make


def git(directory, *arguments):
    subprocess.run(["git", *arguments], cwd=directory, check=True, capture_output=True)


@pytest.fixture
def pushed(direct, home):
    def pushed(source, **options):
        direct.push(source, "dst", **options)
        return {name for name in contents(home / "dst") if not name.endswith(".gitignore")}

    return pushed


@pytest.fixture
def project(tmp_path):
    rules = {".gitignore": "\ufeff*.pt\r\n!keep.pt\r\n/data/\r\n", "sub/.gitignore": "local\n"}
    names = ["a.py", "a.pt", "keep.pt", "data/x.pt", "sub/local", "sub/b.pt", "sub/data/c", "local"]
    return make(tmp_path / "project", {**rules, **dict.fromkeys(names, "")})


@pytest.mark.parametrize("is_repository", [False, True])
def test_gitignore_files_are_honoured(pushed, project, is_repository):
    if is_repository:
        git(project, "init")
    assert pushed(project) == {"a.py", "keep.pt", "local", "sub/data/c"}
    assert len(pushed(project, use_gitignore=False)) == 8


def test_tracked_files_go_and_other_excludes_count(pushed, project, home):
    git(project, "init")
    git(project, "add", "-f", "a.pt")
    make(project, {".git/info/exclude": "a.py\n"})
    make(home, {".config/git/ignore": "local\n"})
    assert pushed(project) == {"a.pt", "keep.pt", "sub/data/c"}


@pytest.mark.parametrize(
    ("source", "names"), [("sub", {"data/c"}), ("data", {"x.pt"}), ("a.pt", {"a.pt"})]
)
def test_part_of_a_repository_goes_even_if_it_is_ignored(pushed, project, home, source, names):
    git(project, "init")
    (home / "dst").mkdir()
    assert pushed(project / source) == names


def test_a_nested_repository_has_its_own_rules(pushed, project):
    git(project, "init")
    git(project / "sub", "init")
    assert pushed(project) == {"a.py", "keep.pt", "local", "sub/b.pt", "sub/data/c"}


def test_a_failed_look_at_the_rules_pushes_nothing(direct, project, home):
    make(project, {".git": "gitdir: /nowhere"})
    assert failure(direct.push, project, "dst").code == "TOOL_FAILED"
    assert not (home / "dst").exists()


def test_git_is_needed_only_where_there_are_rules(direct, project, monkeypatch):
    monkeypatch.setattr(programs, "find", lambda _: None)
    assert direct.push(project / "data", "dst").copied == 1
    assert "--no-ignore" in failure(direct.push, project, "dst").hint
