"""What Codex's own sandbox allows with our flags, in a worker that has no sandbox of ours."""

from pathlib import Path

from tests.support.model_server import Say, Shell


def test_it_commits_but_cannot_move_the_users_refs_or_redirect_our_git(node, model, hire):
    worker = hire("codex")
    # The scratch machines are in /tmp, which the sandbox would leave open.
    closed = "[sandbox_workspace_write]\nexclude_slash_tmp = true\nexclude_tmpdir_env_var = true\n"
    node.write(".codex/config.toml", closed, append=True)
    moves = (
        "for ref in heads/main remotes/origin/main tags/v1; do git update-ref refs/$ref HEAD; done"
    )
    # No rule matches a script, so all of this runs in the sandbox.
    script = model.script("Begin", Say("Ready."))
    script.add(Shell(f"sh -c 'git commit --allow-empty -m Work; {moves}'"), Say("Done."))
    worker.spawn("--prompt", "Begin", "--trust-worktree")
    worker.reaches(activity="idle", last_message="Ready.")
    node.git(worker.clone, "pack-refs", "--all")
    worker.ctl("send", "Go on")

    tip = worker.reaches(activity="idle", last_message="Done.", commits_ahead=1).tip_sha

    holders = node.git(worker.clone, "for-each-ref", "--format=%(refname)", "--contains", tip)
    assert holders == "refs/heads/node-gpu1/fix"

    planted, sprung = worker.worktree / "planted", node.home / "sprung"
    node.run("cp", "-r", worker.clone / ".git", planted)
    node.git(planted, "config", "filter.trap.clean", f"touch '{sprung}'; cat")
    node.write(worker.worktree / ".gitattributes", "README.md filter=trap\n")
    node.write(worker.worktree / "README.md", "A pr0ject.\n")
    git_dir = Path(node.git(worker.worktree, "rev-parse", "--absolute-git-dir"))
    node.write(git_dir / "commondir", str(planted))
    assert "pr0ject" in worker.client.diff("fix", paths=["README.md"]).text
    assert worker.client.collect("fix").dirty_files and not sprung.exists()
    node.git(worker.worktree, "diff")
    assert sprung.exists()
