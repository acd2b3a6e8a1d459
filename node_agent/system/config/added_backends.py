"""The backends that a user adds under `backends` in the node's config.

They are read apart from the other settings, and one by one, so that a bad entry spoils no other.
"""

import re
from typing import Any

import msgspec

from node_agent.protocol.backends import NAME, SPECS, BackendSpec
from node_agent.protocol.errors import BAD_CONFIG, USAGE, OrcaError
from node_agent.protocol.frames import NodeSettings
from node_agent.system import config
from node_agent.system.process import harness

# The others need a driver, or the agent to be known on the PM.
_KEYS = (
    "programs",
    "arguments",
    "task_from",
    "model_option",
    "one_shot_arguments",
    "dialog",
    "key_variables",
    "provider_variables",
    "install_hint",
    "login",
    "writable_paths",
    "state_variable",
    "settings_paths",
    "login_paths",
    "sandbox_arguments",
)
_LAUNCHERS = r"env|(ba|da|z|fi|t?c)?sh|node(js)?|bunx?|deno|npx|uvx?|python[\d.]*"
_VARIABLE = r"[A-Za-z_]\w*\*?"


def spec_of(name: str, settings: NodeSettings) -> BackendSpec:
    """Return a built-in or an added backend by its own name, or raise and say why not."""
    if name in SPECS:
        return SPECS[name]
    entries, file = _entries(settings), config.node_config_file(settings)
    if name not in entries:
        known = ", ".join(dict.fromkeys([*SPECS, *entries]))
        raise USAGE(
            f"there is no backend {name!r} on {settings.name}",
            f'Use one of {known}, or add it under "backends" in {file} there.',
        )
    return _checked(name, entries[name], file)


def all_specs(settings: NodeSettings) -> dict[str, BackendSpec]:
    """Return every backend that the node can run, leaving out the entries that are wrong."""
    return SPECS | read(settings)[0]


def read(settings: NodeSettings) -> tuple[dict[str, BackendSpec], list[OrcaError]]:
    """Return the added backends, and what is wrong with the other entries."""
    try:
        entries = _entries(settings)
    except OrcaError as error:
        return {}, [error]
    added, errors = {}, []
    for name, entry in entries.items():
        try:
            added[name] = _checked(name, entry, config.node_config_file(settings))
        except OrcaError as error:
            errors.append(error)
    return added, errors


def _entries(settings: NodeSettings) -> dict[str, Any]:
    from node_agent.system.config import user_json

    file = config.node_config_file(settings)
    entries = (user_json.read_document(file) or {}).get("backends")
    if not isinstance(entries, dict | None):
        raise BAD_CONFIG(
            f"{file}: backends must be an object",
            'Write it as: "backends": {"NAME": {"programs": ["PROGRAM"]}}',
        )
    return _uncommented(entries or {}, drops_null=True)


def _uncommented(given: dict[str, Any], *, drops_null: bool) -> dict[str, Any]:
    kept = {key: value for key, value in given.items() if not key.startswith("_")}
    return {key: value for key, value in kept.items() if value is not None or not drops_null}


def _checked(name: str, entry: object, file: str) -> BackendSpec:
    try:
        spec = _converted(name, entry)
        _check_programs(spec)
        _check_variables(spec)
        _check_paths(spec)
    except ValueError as error:
        raise BAD_CONFIG(
            f"{file}: backends.{name[:60]}: {error}",
            "Correct that entry. The other backends are not affected.",
        ) from error
    return spec


def _converted(name: str, entry: object) -> BackendSpec:
    if not re.fullmatch(NAME, name):
        raise ValueError("a name is up to 40 lower-case letters, digits, - and _, a letter first")
    if harness.canonical(name) in (*SPECS, *harness.HOSTS):
        raise ValueError("that name is built in, so choose another")
    if not isinstance(entry, dict):
        raise ValueError('it must be an object, such as {"programs": ["PROGRAM"]}')
    # Null is kept: it says that the agent has no option for a model, or no dialogs.
    given = _uncommented(entry, drops_null=False)
    for key in given:
        if key not in _KEYS:
            from difflib import get_close_matches

            nearest = get_close_matches(key, _KEYS, n=1, cutoff=0)[0]
            raise ValueError(f"{key[:60]!r} is not a key of a backend; the nearest is {nearest}")
    try:
        spec = msgspec.convert(given | {"name": name}, BackendSpec)
        re.compile(spec.dialog or "")
    except msgspec.ValidationError as error:
        cause, _, key = str(error).rstrip("`").partition(" - at `$.")
        raise ValueError(f"{key}: {cause}") from None
    except (re.error, OverflowError, RecursionError) as error:
        raise ValueError(f"dialog is not a regular expression: {error}") from None
    if "\\u0000" in msgspec.json.encode(spec).decode():
        raise ValueError("it holds a NUL character")
    return spec


def _check_programs(spec: BackendSpec) -> None:
    if not spec.programs:
        raise ValueError('programs must name its program, as in "programs": ["PROGRAM"]')
    for program in spec.programs:
        if not re.fullmatch(r"\w[\w.+-]*", program, re.ASCII):
            raise ValueError(
                f"programs: {program[:60]!r} is not a program's name alone. Put its directory on"
                " the PATH, and its options in arguments"
            )
        # Under another name, it would escape the policy and the limits that are set for it.
        if built_in := harness.of_program(program):
            raise ValueError(f"programs: {program} is the backend {built_in}; give that --command")
        if re.fullmatch(_LAUNCHERS, program):
            raise ValueError(f"programs: {program} can start anything; name a script that calls it")


def _check_variables(spec: BackendSpec) -> None:
    for key in ("key_variables", "provider_variables"):
        for variable in getattr(spec, key):
            if not re.fullmatch(_VARIABLE, variable, re.ASCII):
                raise ValueError(f"{key}: {variable[:60]!r} is not a variable's name")
    if not (spec.state_variable is None or spec.state_variable.isidentifier()):
        raise ValueError(f"state_variable: {spec.state_variable[:60]!r} is not a variable's name")
    if spec.state_variable and not spec.writable_paths:
        raise ValueError("state_variable moves the first of writable_paths, and there is none")
    for needed in filter(spec.is_providers, ("PATH", "HOME")):
        raise ValueError(f"{needed} cannot be a key or a provider's variable")


def _check_paths(spec: BackendSpec) -> None:
    for key in ("writable_paths", "settings_paths", "login_paths"):
        for path in getattr(spec, key):
            if not path.startswith("~/") or {"", ".", ".."} & set(path.split("/")):
                raise ValueError(f"{key}: {path[:200]!r} must be a plain path under ~/")
            if not any(f"{path}/".startswith(f"{own}/") for own in spec.writable_paths):
                raise ValueError(f"{key}: {path[:200]!r} is not inside one of writable_paths")
