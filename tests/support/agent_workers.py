"""Real coding agents as workers on a test node, with a scripted model behind them."""

import json
from pathlib import Path

from tests.support import agent_programs
from tests.support.model_server import Call, ModelServer, Shell
from tests.support.waiting import wait_until
from tests.support.workers import spawn_words

NODE_KEY = "sk-key-of-the-node"
PROVIDER = "scripted"
OFFLINE_GEMINI = {
    "general": {"enableAutoUpdate": False, "enableAutoUpdateNotification": False},
    "privacy": {"usageStatisticsEnabled": False},
}
_AGENT_SECONDS = 90


def equip(node, server: ModelServer, *backends, provider=PROVIDER, key=NODE_KEY) -> None:
    """Install agents on `node`, able to reach `server` alone, and a provider that points at it."""
    node.set_env(**server.offline_environment, CLAUDE_CODE_TMPDIR=node.directory / "tmp")
    if "claude-code" in backends:
        node.add_program("claude", agent_programs.claude())
    if "codex" in backends:
        node.add_program("node", agent_programs.node_directory() / "node")
        node.add_program("codex", agent_programs.codex())
        node.write(".codex/config.toml", "[analytics]\nenabled = false\n")
    if "opencode" in backends:
        _install_opencode(node)
    if "gemini" in backends:
        node.add_program("node", agent_programs.node_directory() / "node")
        node.add_program("gemini", agent_programs.gemini())
        node.write(".gemini/settings.json", json.dumps(OFFLINE_GEMINI))
    env = {
        "GOOGLE_GEMINI_BASE_URL": server.url,
        "GEMINI_API_KEY": key,
        "ANTHROPIC_BASE_URL": server.url,
        "ANTHROPIC_AUTH_TOKEN": key,
        "CLAUDE_CODE_MAX_RETRIES": 0,
        "OPENAI_BASE_URL": f"{server.url}/v1",
        "OPENAI_API_KEY": key,
    }
    node.write(node.config_dir / f"{provider}.settings.json", json.dumps({"env": env}))


def _install_opencode(node) -> None:
    node.add_program("opencode", agent_programs.opencode())
    switches = ("AUTOUPDATE", "MODELS_FETCH", "LSP_DOWNLOAD", "DEFAULT_PLUGINS")
    node.set_env(**{f"OPENCODE_DISABLE_{switch}": 1 for switch in switches})
    # No switch stops it from fetching ripgrep and its plugin library, so both seem to be there.
    node.add_program("rg", "exit 1")
    lock = {"packages": {"": {"dependencies": {"@opencode-ai/plugin": "*"}}}}
    node.write(".config/opencode/package-lock.json", json.dumps(lock))
    node.write(".config/opencode/node_modules/.keep", "")


def write_file(backend: str, path: Path | str, content: str):
    """The step with which that agent makes a file."""
    if backend == "opencode":
        return Call("write", {"filePath": str(path), "content": content})
    if backend == "gemini":
        return Call("write_file", {"file_path": str(path), "content": content})
    if backend == "claude-code":
        return Call("Write", {"file_path": str(path), "content": content})
    return Shell(f"cat > '{path}' <<'END'\n{content}\nEND")


def needing_approval(backend: str, command: str):
    """The step that runs `command` and makes that agent ask first."""
    if backend != "codex":
        return Shell(command)
    asking = {"sandbox_permissions": "require_escalated", "justification": "It needs more."}
    return Call("exec_command", {"cmd": command, "login": False, **asking})


def committing(backend: str, name: str):
    """The steps with which that agent commits a new file."""
    return [write_file(backend, name, name), Shell(f"git add {name} && git commit -m {name}")]


def reporting(backend: str, status: str):
    return write_file(backend, ".orca-worker/STATUS.json", json.dumps({"status": status}))


class Worker:
    """One session, started and steered through orca-ctl, and watched through `client`."""

    def __init__(self, pm, node, client, project, backend, session):
        self.pm, self.node, self.client, self.project = pm, node, client, project
        self.backend, self.session = backend, session

    def spawn(self, *flags, provider=PROVIDER, **options):
        chosen = ["--api-provider", provider] if provider else []
        words = spawn_words(self.node, self.session, *chosen, backend=self.backend, command=None)
        return self.pm.ctl(*words, *flags, cwd=self.project, **options)

    def ctl(self, command, *arguments, **options):
        return self.pm.ctl(command, "-n", self.node.name, self.session, *arguments, **options)

    def status(self):
        return self.client.status(self.session, include_gpus=False).jobs[0]

    @property
    def worktree(self) -> Path:
        return Path(self.status().workdir)

    def screen(self) -> str:
        return self.node.tmux("capture-pane", "-p", "-J", "-t", f"={self.session}:", code=None)

    def reaches(self, **fields):
        """Wait for a status with these values, and return it."""

        def matching():
            status = self.status()
            found = all(getattr(status, name) == value for name, value in fields.items())
            assert found or status.state == "running" or "state" in fields, "it has ended"
            return found and status

        try:
            return wait_until(matching, fields, _AGENT_SECONDS)
        except AssertionError as error:
            shown = self.screen() or self.ctl("logs").stdout
            raise AssertionError(f"{error}\n{self.status()}\n{shown[-4000:]}") from None
