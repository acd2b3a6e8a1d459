"""Merging and moving the target, in one real repository with no node."""

import os
import subprocess

import pytest

from controller.repository import merged
from controller.repository.merging import Merge, MergeConflictError
from controller.repository.snapshot_base import SNAPSHOT_TRAILER
from controller.repository.target_branch import TargetBranch
from node_agent.protocol.errors import OrcaError
from node_agent.system.tools.git import find_checkout

LINES = "".join(f"{n}\n" for n in range(20))


class Repository:
    def __init__(self, root):
        self.root = root
        root.mkdir()
        self.git("init", "-q")
        self.git("symbolic-ref", "HEAD", "refs/heads/main")
        self.git("config", "user.name", "The PM")
        self.git("config", "user.email", "pm@example.com")
        self.base = self.commit({"a": LINES, "b": "b", ".gitignore": ".env\ncache\n"})
        self.checkout = find_checkout(str(root))

    def git(self, *arguments):
        return subprocess.check_output(["git", "-C", self.root, *arguments], text=True).rstrip()

    def write(self, files):
        for name, text in files.items():
            (self.root / name).parent.mkdir(parents=True, exist_ok=True)
            (self.root / name).unlink() if text is None else (self.root / name).write_text(text)

    def commit(self, files, message="Change files", author="The PM <pm@example.com>"):
        self.write(files)
        self.git("add", "-f", "--", *files)
        self.git("commit", "-qm", message, "--author", author)
        return self.git("rev-parse", "HEAD")

    def work(self, start, files, message="Work"):
        """Commit on top of `start`, and come back to main."""
        self.git("checkout", "-q", "--detach", start)
        sha = self.commit(files, message, "The worker <worker@example.com>")
        self.git("checkout", "-q", "main")
        return sha

    def merge(self, tip, base=None, squash=False):
        merge = Merge(self.checkout, self.git("rev-parse", "main"), tip, [base or self.base])
        return merge.commit(merge.tree(), branch="main", name="fix", squash=squash)

    def move(self, new, old=None):
        return TargetBranch(self.checkout, "main").move(old or self.base, new, "a test")

    def hook(self, name, script):
        self.write({f".git/hooks/{name}": script})
        (self.root / ".git/hooks" / name).chmod(0o755)


@pytest.fixture
def repo(tmp_path, monkeypatch):
    for name in [name for name in os.environ if name.startswith(("GIT_", "XDG_", "SSH_"))]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("GIT_CONFIG_NOSYSTEM", "1")
    return Repository(tmp_path / "the project")


def test_a_merge_follows_renames_and_merge_drivers_and_leaves_the_checkout_alone(repo):
    base = repo.commit({"docs/.gitattributes": "news merge=union\n", "docs/news": "old\n"})
    tip = repo.work(base, {"a": LINES + "worker\n", "docs/news": "old\nworker\n"})
    ours = repo.commit({"a": None, "moved": LINES, "docs/news": "old\nuser\n"})
    repo.write({"b": "edited"})

    new = repo.merge(tip)

    assert repo.git("log", "-1", "--format=%P %an", new) == f"{ours} {tip} The PM"
    assert repo.git("show", f"{new}:moved").endswith("worker")
    assert repo.git("show", f"{new}:docs/news") == "old\nuser\nworker"
    assert (repo.git("status", "--short"), repo.git("rev-parse", "main")) == (" M b", ours)


def test_a_conflict_names_its_files(repo):
    tip = repo.work(repo.base, {"b": "theirs", "a": None})
    repo.commit({"b": "ours", "a": "changed"})
    with pytest.raises(MergeConflictError) as raised:
        repo.merge(tip)
    assert raised.value.paths == ["a", "b"]


@pytest.mark.parametrize(("setting", "parents"), [("true", 1), ("false", 2), ("only", 1)])
def test_the_history_is_shaped_by_merge_ff(repo, setting, parents):
    repo.git("config", "merge.ff", setting)
    tip = repo.work(repo.base, {"new": "x"})
    if setting == "only":
        repo.commit({"b": "moved on"})
    new = repo.merge(tip)
    assert len(repo.git("log", "-1", "--format=%P", new).split()) == parents
    assert (new == tip) == (setting == "true")


def test_commits_are_signed_and_pass_the_commit_msg_hook(repo, tmp_path):
    tip = repo.work(repo.base, {"new": "x"}, "Add a file")
    subprocess.run(
        ["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", tmp_path / "key"], check=True
    )
    for key, value in (("gpg.format", "ssh"), ("commit.gpgsign", "yes")):
        repo.git("config", key, value)
    repo.git("config", "user.signingkey", str(tmp_path / "key"))
    repo.hook("commit-msg", 'printf "\\nChange-Id: 1\\n" >> "$1"')

    stored = repo.git("cat-file", "commit", repo.merge(tip, squash=True))
    assert "BEGIN SSH SIGNATURE" in stored and stored.endswith("Add a file\n\nChange-Id: 1")

    (tmp_path / "key").unlink()
    with pytest.raises(OrcaError, match="COMMIT_REFUSED: git could not"):
        repo.merge(tip, squash=True)
    repo.hook("commit-msg", "echo no ticket; exit 1")
    with pytest.raises(OrcaError, match="no ticket"):
        repo.merge(tip, squash=True)


def test_a_snapshot_reaches_neither_the_tree_nor_the_history(repo):
    dirty = {"a": "mine\n" + LINES, "notes": "mine"}
    snapshot = repo.work(repo.base, dirty, f"Snapshot\n\n{SNAPSHOT_TRAILER}")
    tip = repo.work(repo.work(snapshot, {"a": f"mine\n{LINES}worker\n"}, "One"), {"c": "c"}, "Two")

    new = repo.merge(tip, snapshot)

    assert repo.git("log", "--format=%s by %an", f"main..{new}").splitlines() == [
        "Two by The worker",
        "One by The worker",
    ]
    assert repo.git("diff", "--numstat", "main", new) == "1\t0\ta\n1\t0\tc"

    # A worker that merged the target in has no commits that can be copied one by one.
    repo.commit({"b": "moved on"})
    repo.git("checkout", "-q", tip)
    repo.git("merge", "-q", "--no-edit", "main")
    with_merge = repo.git("rev-parse", "HEAD")
    new = repo.merge(with_merge, snapshot)
    assert repo.git("rev-list", "--count", f"main..{new}") == "1"
    assert repo.git("diff", "--numstat", "main", new) == "1\t0\ta\n1\t0\tc"


@pytest.mark.parametrize("how", ["rebase", "reset", "rebase --onto"])
def test_a_workers_copy_of_a_snapshot_is_found(repo, how):
    snapshot = repo.work(repo.base, {"notes": "mine"}, f"Snapshot\n\n{SNAPSHOT_TRAILER}")
    tip = repo.work(snapshot, {"c": "c"})
    target = repo.commit({"b": "moved on"})
    repo.git("checkout", "-q", tip)
    if how == "reset":
        repo.git("reset", "-q", "--soft", repo.base)
        repo.git("commit", "-qm", "Everything")
    else:
        repo.git(*how.split(), "main", *[snapshot] * ("onto" in how), "-q")
    merge = Merge(repo.checkout, target, repo.git("rev-parse", "HEAD"), [snapshot])
    assert (merge.snapshot_copy(snapshot) is None) == (how == "rebase --onto")


@pytest.mark.parametrize(
    ("theirs", "mine"),
    [("b", "b"), ("new", "new"), (".env", ".env"), ("cache/x", "cache"), ("cache", "cache/x")],
)
def test_no_file_of_the_users_is_overwritten(repo, theirs, mine):
    tip = repo.work(repo.base, {theirs: "theirs", "other": "x"})
    repo.write({mine: "mine"})
    with pytest.raises(OrcaError, match=f"CHECKOUT_IN_THE_WAY.*: {mine}$"):
        repo.move(tip)
    assert (repo.root / mine).read_text() == "mine" and not (repo.root / "other").exists()
    assert repo.git("rev-parse", "main") == repo.base


@pytest.mark.parametrize("left", ["nothing", "some files", "files and index"])
def test_unrelated_edits_survive_and_an_interrupted_move_is_finished(repo, left):
    tip = repo.work(repo.base, {"a": None, "one": "1", "two": "2"})
    repo.write({"b": "staged", "untracked": "x"})
    repo.git("add", "b")
    repo.write({"b": "edited again"})
    if left == "some files":
        repo.write({"a": None, "one": "1"})
    elif left == "files and index":
        repo.git("read-tree", "-m", "-u", repo.base, tip)

    assert repo.move(tip)

    assert repo.git("status", "--short") == "MM b\n?? untracked"
    assert (repo.git("rev-parse", "main"), repo.git("show", ":b")) == (tip, "staged")


def test_the_target_is_followed_into_another_worktree_unless_git_is_busy_there(repo, tmp_path):
    tip = repo.work(repo.base, {"new": "x"})
    repo.git("checkout", "-qb", "other")
    repo.git("worktree", "add", str(tmp_path / "second"), "main")
    busy = repo.root / ".git/worktrees/second/MERGE_HEAD"
    busy.write_text(tip)
    with pytest.raises(OrcaError, match="a merge of the target is under way"):
        repo.move(tip)
    busy.unlink()

    assert repo.move(tip)
    assert (tmp_path / "second/new").exists() and not (repo.root / "new").exists()
    assert not repo.move(repo.base)  # It is no longer where the caller saw it.


def test_the_files_go_back_if_git_will_not_move_the_branch(repo):
    tip = repo.work(repo.base, {"new": "x", "b": "theirs"})
    repo.write({".git/refs/heads/main.lock": ""})
    with pytest.raises(OrcaError, match="git did not move main"):
        repo.move(tip)
    assert repo.git("status", "--short") == ""


@pytest.mark.parametrize("how", ["merge --no-edit", "cherry-pick", "branch review"])
def test_work_merged_by_hand_is_merged_and_a_branch_for_review_is_not(repo, how):
    tip = repo.work(repo.base, {"new": "x"})
    repo.commit({"b": "moved on"})
    repo.git(*how.split(), tip)
    found = merged.merged_into(repo.checkout.git, "gpu1", "fix", repo.base, tip)
    assert found == (None if how == "branch review" else "main")
