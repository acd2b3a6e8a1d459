"""One account with many habits at once, from provision to cleanup, with the real Claude Code."""

import os
from pathlib import Path

from tests.support import agent_workers, repositories, repository_traits
from tests.support.model_server import ModelServer, Say, Shell
from tests.support.workers import Site

MODEL = os.urandom(100_000)
NVM_BIN = ".nvm/versions/node/v22.0.0/bin"
# The lines that nvm's installer adds, and a start-up file that talks.
ZSHRC = """\
export NVM_DIR="$HOME/.nvm"
[ -s "$NVM_DIR/nvm.sh" ] && \\. "$NVM_DIR/nvm.sh"
echo "Welcome back!"
"""
TMUX_CONF = """\
set -g prefix C-a
set -g base-index 1
setw -g pane-base-index 1
set -g mouse on
set -g renumber-windows on
set -g default-command 'zsh -l'
set -g destroy-unattached on
setw -g remain-on-exit on
setw -g synchronize-panes on
set -g no-such-option on
run-shell ~/.tmux/plugins/tpm/tpm
"""
BUILD = """\
set -e
test "$(git describe --abbrev=0)" = v1.0
test "$(cat .hooked)" = v22
cp model.bin tuned.bin && echo tuned >> tuned.bin
cat db.secret >> vendor/lib/lib.txt
git -C vendor/lib commit -qam 'Change the library'
"""


def make_account(sandbox, model):
    """A node whose Claude Code and node are found only through nvm, in `.zshrc`."""
    node = sandbox.add_node(shell="zsh")
    agent_workers.equip(node, model, "claude-code")
    node.write(f"{NVM_BIN}/node", "#!/bin/sh\necho v22\n").chmod(0o755)
    (node.home / "bin/claude").rename(node.home / NVM_BIN / "claude")
    node.write(".nvm/nvm.sh", f'export PATH="$HOME/{NVM_BIN}:$PATH"\n')
    node.write(".zshrc", ZSHRC)
    node.write(".tmux.conf", TMUX_CONF)
    return node


def develop_project(sandbox, project):
    """Move the project on to `develop`, which leaves `main` old. Returns the git-crypt key."""
    pm = sandbox.pm
    pm.git(project, "checkout", "-qb", "develop")
    repositories.commit(pm, project, {".gitignore": ".hooked\n", "build.sh": BUILD})
    pm.git(project, "tag", "-am", "First", "v1.0")
    repository_traits.add_submodule(sandbox, project)
    repository_traits.add_lfs(pm, project, {"model.bin": MODEL})
    key = repository_traits.add_git_crypt(pm, project, {"db.secret": "hunter2"})
    for name in ("pre-push", "post-commit", "post-merge"):  # git-lfs's, which husky users commit.
        hook = (project / ".git/hooks" / name).read_bytes()
        pm.write(project / ".husky" / name, hook).chmod(0o755)
    repository_traits.add_husky_hook(pm, project, "post-checkout", "node --version > .hooked")
    pm.git(sandbox.root / "origins/project.git", "symbolic-ref", "HEAD", "refs/heads/develop")
    return key


def test_a_lived_in_account_goes_from_provision_to_cleanup(sandbox, pm, project):
    key = develop_project(sandbox, project)
    with ModelServer() as model:
        node = make_account(sandbox, model)
        provisioned = pm.ctl_json("provision", "-n", node.name, cwd=project)
        assert provisioned["probe"]["backends"]["claude-code"].endswith(f"{NVM_BIN}/claude")
        site = Site(pm, node, project, node.home / "orca/project")
        node.git(site.root, "crypt", "unlock", node.write("key", key.read_bytes()))
        setup = ("config", "set", "-n", node.name, "setup_command", repository_traits.INSTALL_HUSKY)
        pm.ctl(*setup, cwd=project)
        model.script(
            "Tune the model",
            Shell("sh build.sh"),
            Shell("git add -A && git commit -m Tune"),
            agent_workers.reporting("claude-code", "done"),
            Say("Tuned."),
        )

        spawned = site.spawn(
            "tune",
            *("--prompt", "Tune the model", "--trust-worktree", "--allow-cmd", "sh build.sh"),
            *("--api-provider", agent_workers.PROVIDER),
            backend="claude-code",
            command=None,
        )
        pm.ctl("wait", "tune", "--timeout", 120)
        collected = pm.ctl_json("collect", "tune")
        cleaned = pm.ctl_json("cleanup", "tune")

    assert (spawned["base_branch"], spawned["warnings"]) == ("develop", [])
    assert collected["commits_ahead"] == 1 and cleaned["rescue_refs"] == []
    assert not Path(spawned["worktree"]).exists()
    assert ".hooked" in cleaned["kept"] and not site.ledger()
    pm.git(project, "merge", "--ff-only", spawned["remote_branch"])
    pm.git(project, "submodule", "update", "--no-fetch")
    assert (project / "tuned.bin").read_bytes() == MODEL + b"tuned\n"
    assert (project / "vendor/lib/lib.txt").read_text() == "A library.\nhunter2"
