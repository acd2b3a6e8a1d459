"""A home directory for one worker's Gemini CLI: the user's files, with our settings on top.

No option adds settings, and it ignores a system settings file that root does not own. So this
directory has its own settings and keys, and links to all else in the user's `.gemini`.
"""

import json
import os
import re
import shlex
from typing import Any

from node_agent.protocol.backends import BackendSpec
from node_agent.system.store import beneath, durable, paths
from node_agent.workers.agents import hook_server, instructions
from node_agent.workers.agents.backends import own_settings
from node_agent.workers.agents.backends.base import Keys, Start
from node_agent.workers.agents.identity import WORD_PIECE

# Set to the user's `.gemini`, which holds the transcripts after this directory has gone.
USERS_DIRECTORY = "ORCA_GEMINI_DIRECTORY"
# No dialog takes these keys, so ours cannot answer one that opens at the wrong moment.
KEYS = Keys(open_editor=("C-g",), submit=("F10",))
_KEYBINDINGS = [
    {"command": "input.openExternalEditor", "key": "ctrl+g"},
    {"command": "input.submit", "key": "f10"},
]
# The group is a piece of a word, which stays.
_REDIRECTION = rf"(?:\s+\d)?\s*&?[<>]+&?\s*(?:{WORD_PIECE})+|({WORD_PIECE})"
_OUR_FILES = ("settings.json", "keybindings.json")
_BEFORE_TOOL = json.dumps({"hook_event_name": "PreToolUse", "session_id": ""})


def make(start: Start, spec: BackendSpec) -> dict[str, Any]:
    """Make the directory, point the program's environment at it, and return its settings."""
    env = start.env
    moved = None if start.plan.options.sandbox else env.get("GEMINI_CLI_HOME")
    users_home = moved or env["HOME"]
    theirs = f"{users_home}/.gemini"
    # Gemini CLI writes here, and this is the one directory of a job that a sandbox may write.
    our_home = f"{hook_server.directory_of(start.job)}/gemini"
    ours = f"{our_home}/.gemini"
    settings = _settings(start, theirs)
    keybindings = own_settings.read(f"{theirs}/keybindings.json", list) + _KEYBINDINGS
    durable.write_json(f"{ours}/settings.json", settings, sync=False)
    durable.write_json(f"{ours}/keybindings.json", keybindings, sync=False)
    for name in ("tmp", "history"):
        _make_directory(f"{theirs}/{name}")
    # A link to a login that does not exist yet keeps one that is made in this worker.
    logins = set(map(os.path.basename, spec.login_paths))
    names = set(os.listdir(theirs)) - logins if start.provider else {*os.listdir(theirs), *logins}
    for name in names.difference(_OUR_FILES):
        os.symlink(f"{theirs}/{name}", f"{ours}/{name}")
    for name in (".agents", ".env"):
        os.symlink(f"{users_home}/{name}", f"{our_home}/{name}")
    env["GEMINI_CLI_HOME"], env[USERS_DIRECTORY] = our_home, theirs
    env.setdefault("GEMINI_CLI_TRUSTED_FOLDERS_PATH", f"{theirs}/trustedFolders.json")
    return settings


def _make_directory(path: str) -> None:
    root = paths.sandboxes_dir()
    if path.startswith(f"{root}/"):  # An earlier run of this worker may have left links there.
        beneath.make_directories(root, path)
    else:
        durable.make_directories(path)


def _settings(start: Start, users_directory: str) -> dict[str, Any]:
    theirs = own_settings.read(f"{users_directory}/settings.json")
    # It holds a tool back while a message is typed, so that no dialog hides the input box.
    hold = f"echo {shlex.quote(_BEFORE_TOOL)} | {start.hook('PreToolUse')}"
    # With a list of policies, it no longer reads the usual directory.
    policies = [] if theirs.get("policyPaths") else [f"{users_directory}/policies"]
    ours: dict[str, Any] = {
        "general": {"enableAutoUpdate": False, "enableAutoUpdateNotification": False},
        "ui": {
            # Otherwise it shows only the first three choices of a question.
            "useAlternateBuffer": True,
            # They would push the trust dialog's choices off the screen.
            "showCompatibilityWarnings": False,
            "accessibility": {"screenReader": False},
        },
        "hooks": {
            "BeforeTool": [{"hooks": [{"type": "command", "name": "orca", "command": hold}]}]
        },
        "policyPaths": [*policies, _write_policy(start)],
    }
    method = {"security": {"auth": {"selectedType": _login_method(start.env)}}}
    if start.provider:
        ours |= method
    elif start.env.get("GEMINI_API_KEY"):  # It would ask each worker whether to use the key.
        theirs = own_settings.merged(method, theirs)
    settings: dict[str, Any] = own_settings.merged(theirs, ours)
    settings["general"].pop("preferredEditor", None)  # It would be opened in place of ours.
    return settings


def _login_method(env: dict[str, str]) -> str:
    uses_vertex = env.get("GOOGLE_GENAI_USE_VERTEXAI") == "true" or not env.get("GEMINI_API_KEY")
    return "vertex-ai" if uses_vertex else "gemini-api-key"


def _write_policy(start: Start) -> str:
    """Write the rules for the commands that need no approval, and return the file's path."""
    options = start.plan.options
    prefixes = [shlex.join(argv) for argv in instructions.allowed_prefixes(options)]
    conditions = [f"commandPrefix = {json.dumps(prefixes)}"]
    exact = instructions.allowed_commands(options, start.plan.workspace)
    # It judges a command whole, and then again without its redirections.
    bare = [re.sub(_REDIRECTION, r"\1", command).strip() for command in exact]
    for command in dict.fromkeys([*exact, *filter(None, bare)]):
        # The pattern is matched against the command as JSON, from after its opening quote.
        pattern = re.sub(r"[\\.+*?()|\[\]{}^$]", r"\\\g<0>", _quoted(command)[1:])
        conditions.append(f"commandRegex = {_quoted(pattern)}\nallowRedirection = true")
    # With the lowest priority, so that the user's own rules win.
    rule = '[[rule]]\ntoolName = "run_shell_command"\ndecision = "allow"\npriority = 0\n'
    text = "".join(f"{rule}{condition}\n" for condition in conditions)
    path = f"{start.job.private_dir}/gemini-policy.toml"
    durable.write_file(path, text.encode(), sync=False)
    return path


def _quoted(text: str) -> str:
    return json.dumps(text, ensure_ascii=False)
