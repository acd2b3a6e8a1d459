"""The built-in backends. One without hooks needs nothing but its entry here."""

from collections.abc import Mapping
from fnmatch import fnmatchcase
from typing import Literal

from msgspec import Struct

from node_agent.protocol.agents import BACKEND_MISSING, CLAUDE_MISSING
from node_agent.protocol.errors import OrcaError

# What the name of a backend that a node's config adds must match.
NAME = r"[a-z][a-z0-9_-]{0,39}"
_DIALOG = r"enter (to )?(confirm|continue|select)|esc (to )?(cancel|close|exit|back)|y/n\W*\Z"


class LoginCheck(Struct, frozen=True, forbid_unknown_fields=True):
    """How `doctor` checks an agent's own login."""

    # Arguments with which the program exits 0 only if it is logged in. With none, `doctor` looks
    # for one of the backend's `login_paths` or `key_variables`.
    check: tuple[str, ...]
    # What the user runs to log in.
    command: str
    # Set if macOS keeps the login in its keychain: how to do without the keychain.
    without_keychain: str | None = None
    # Arguments with which the program renews a login that is about to expire, and calls no model.
    renew: tuple[str, ...] = ()


class BackendSpec(Struct, kw_only=True, frozen=True, forbid_unknown_fields=True):
    """All that we know of one coding agent. It is plain data, so JSON can hold it."""

    name: str
    aliases: tuple[str, ...] = ()
    # The names of its program, the usual one first. With none, it runs the user's `--command`.
    programs: tuple[str, ...] = ()
    # Parts of paths where it is installed under a file name that says nothing, such as a version.
    install_paths: tuple[str, ...] = ()
    install_hint: str = "Install it on the node, where a login shell or `shell_init` finds it."
    login: LoginCheck | None = None
    # A provider's file must set one of these, which may be globs. With none, any file will do.
    key_variables: tuple[str, ...] = ()
    # Other variables that choose where its requests go. Like keys, they come from the node alone.
    provider_variables: tuple[str, ...] = ()
    # Where it keeps its own state, under `~`. A sandbox hides these, and gives it empty ones.
    writable_paths: tuple[str, ...] = ()
    # The variable that moves the first of those. With None, a sandbox moves HOME instead.
    state_variable: str | None = None
    # Globs for what it gets of them in a sandbox: a copy of a file, or a directory to read.
    settings_paths: tuple[str, ...] = ()
    # The files of its own login. It gets copies, unless the spawn names a provider.
    login_paths: tuple[str, ...] = ()
    # Added in a sandbox, so that it asks for no permission.
    sandbox_arguments: tuple[str, ...] = ()
    # The backends that the built-in policy lets it spawn when it is the PM.
    may_spawn: Literal["any", "itself"] | tuple[str, ...] = "itself"

    # The option that chooses a model. With None, `--model` is refused.
    model_option: str | None = "--model"
    # How it gets its task: typed once its screen is ready; on standard input; in a last argument,
    # which names the task's file and follows `arguments`; or by itself, from $ORCA_TASK_FILE.
    task_from: Literal["keyboard", "stdin", "argument", "files"] = "keyboard"
    arguments: tuple[str, ...] = ()
    # With any of these in `--command`, it answers once and exits.
    one_shot_arguments: tuple[str, ...] = ("-p", "--print")
    # How text gets into its input box: pasted, or written by the $VISUAL that a key opens.
    input_by: Literal["paste", "editor"] = "paste"
    # The longest message that it accepts, in characters. A longer one is handed over as a file.
    longest_message: int | None = None
    # Matches the foot of a screen that waits for a choice.
    dialog: str | None = _DIALOG
    # Matches a dialog that offers what to do about a rate limit.
    limit_dialog: str | None = None

    # The module in `workers/agents/backends` that sets up its hooks and reads its transcript.
    driver: str | None = None

    def has_key_in(self, env: Mapping[str, object]) -> bool:
        given = [name for name, value in env.items() if value]
        return any(fnmatchcase(name, key) for name in given for key in self.key_variables)

    def is_providers(self, variable: str) -> bool:
        """Return whether the variable holds this backend's key, or says where its requests go."""
        patterns = (*self.key_variables, *self.provider_variables)
        return any(fnmatchcase(variable, pattern) for pattern in patterns)

    def missing(self, message: str, hint: str) -> OrcaError:
        """Return the error for a program that is not installed. Claude Code has its own code."""
        code = CLAUDE_MISSING if self.name == "claude-code" else BACKEND_MISSING
        return code(message, hint)


# `local` and `packages` are where some installers put the programs themselves.
_CLAUDE_SETTINGS = (
    *("settings.json", "keybindings.json", "*.md", "*.sh", "*.py", "*.js", "local"),
    *("agents", "commands", "hooks", "output-styles", "plugins", "rules", "scripts", "skills"),
)
_CODEX_SETTINGS = ("*.toml", "*.md", "hooks.json", "agents", "hooks", "prompts", "packages")

_SPECS = (
    BackendSpec(
        name="claude-code",
        aliases=("claude", "claude_code"),
        programs=("claude",),
        install_paths=("/claude/versions/", "/@anthropic-ai/claude-code/cli."),
        install_hint="Install it on the node: npm install -g @anthropic-ai/claude-code",
        login=LoginCheck(
            ("auth", "status"),
            "claude auth login",
            without_keychain="run `claude setup-token` and put CLAUDE_CODE_OAUTH_TOKEN in a "
            "provider's settings file",
            # `auth status` often does not renew. This does, and starts no hook or server.
            renew=("mcp", "get", "orca-fleet-no-such-server"),
        ),
        key_variables=(
            "ANTHROPIC_AUTH_TOKEN",
            "ANTHROPIC_API_KEY",
            "CLAUDE_CODE_OAUTH_TOKEN",
            "CLAUDE_CODE_USE_*",
        ),
        writable_paths=("~/.claude", "~/.claude.json", "~/.claude.json.backup"),
        state_variable="CLAUDE_CONFIG_DIR",
        settings_paths=("~/.claude.json", *(f"~/.claude/{name}" for name in _CLAUDE_SETTINGS)),
        login_paths=("~/.claude/.credentials.json",),
        may_spawn="any",
        task_from="stdin",
        input_by="editor",
        dialog=f"{_DIALOG}|syntax theme",
        limit_dialog="Stop and wait for limit to reset",
        driver="claude_code",
    ),
    BackendSpec(
        name="codex",
        programs=("codex",),
        install_hint="Install it on the node: npm install -g @openai/codex",
        login=LoginCheck(
            ("login", "status"), "codex login --device-auth", renew=("debug", "models")
        ),
        key_variables=("OPENAI_API_KEY",),
        writable_paths=("~/.codex",),
        state_variable="CODEX_HOME",
        settings_paths=tuple(f"~/.codex/{name}" for name in _CODEX_SETTINGS),
        login_paths=("~/.codex/auth.json", "~/.codex/.env"),
        may_spawn="any",
        one_shot_arguments=("exec",),
        input_by="editor",
        longest_message=1 << 20,
        dialog=f"{_DIALOG}|enter to submit (answer|all)",
        limit_dialog="Approaching rate limits",
        driver="codex",
    ),
    BackendSpec(
        name="opencode",
        programs=("opencode",),
        install_hint="Install it on the node: npm install -g opencode-ai",
        login=LoginCheck((), "opencode auth login"),
        key_variables=(
            "ANTHROPIC_AUTH_TOKEN",
            "ANTHROPIC_API_KEY",
            "OPENAI_API_KEY",
            "GEMINI_API_KEY",
        ),
        provider_variables=("GOOGLE_GEMINI_BASE_URL", "OPENCODE_AUTH_CONTENT"),
        writable_paths=(
            "~/.local/share/opencode",
            "~/.local/state/opencode",
            "~/.config/opencode",
            "~/.cache/opencode",
        ),
        settings_paths=(
            "~/.config/opencode/*",
            "~/.local/state/opencode/*.json",
            "~/.cache/opencode/models.json",
        ),
        login_paths=("~/.local/share/opencode/auth.json",),
        sandbox_arguments=("--auto",),
        may_spawn="any",
        one_shot_arguments=("run",),
        input_by="editor",
        dialog="enter confirm|esc dismiss",
        driver="opencode",
    ),
    BackendSpec(
        name="gemini",
        aliases=("gemini-cli",),
        programs=("gemini",),
        install_paths=("/@google/gemini-cli/",),
        install_hint="Install it on the node: npm install -g @google/gemini-cli",
        login=LoginCheck((), "NO_BROWSER=true gemini"),
        key_variables=("GEMINI_API_KEY", "GOOGLE_API_KEY"),
        provider_variables=(
            "GOOGLE_GEMINI_BASE_URL",
            "GOOGLE_VERTEX_BASE_URL",
            "GOOGLE_GENAI_USE_VERTEXAI",
            "GOOGLE_GENAI_USE_GCA",
            "GEMINI_CLI_CUSTOM_HEADERS",
        ),
        writable_paths=("~/.gemini",),
        settings_paths=(
            "~/.gemini/settings.json",
            "~/.gemini/keybindings.json",
            "~/.gemini/trustedFolders.json",
            "~/.gemini/*.md",
            "~/.gemini/agents",
            "~/.gemini/commands",
            "~/.gemini/extensions",
            "~/.gemini/policies",
            "~/.gemini/skills",
        ),
        login_paths=(
            "~/.gemini/oauth_creds.json",
            "~/.gemini/google_accounts.json",
            "~/.gemini/gemini-credentials.json",
            "~/.gemini/.env",
        ),
        sandbox_arguments=("--approval-mode=yolo", "--skip-trust"),
        may_spawn="any",
        one_shot_arguments=("-p", "--prompt"),
        input_by="editor",
        dialog=r"╰─╯\Z",
        limit_dialog="Usage limit reached|We are currently experiencing high demand",
        driver="gemini",
    ),
    BackendSpec(
        name="codebuddy",
        aliases=("workbuddy",),
        programs=("codebuddy", "workbuddy"),
        task_from="argument",
        arguments=("--",),
    ),
    BackendSpec(
        name="qoderwork-cn",
        aliases=("qoder", "qoderwork", "qoderclicn"),
        programs=("qoderclicn",),
        install_hint="Install it on the node: npm install -g @qodercn-ai/qoderclicn",
        task_from="argument",
        arguments=("--prompt-interactive",),
    ),
    # `zcode-cli` is its process's title. Its own `--prompt` would run with no interface.
    BackendSpec(
        name="zcode",
        programs=("zcode", "zcode-cli"),
        may_spawn=("claude-code", "codex"),
        model_option=None,
    ),
    # What any command prints may look like a dialog, and a line may be the answer that it wants.
    BackendSpec(name="custom", task_from="files", dialog=None),
)
SPECS = {spec.name: spec for spec in _SPECS}
# The backend that is meant where a provider is named without one.
DEFAULT_BACKEND = _SPECS[0]
