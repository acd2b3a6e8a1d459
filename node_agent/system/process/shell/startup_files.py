"""Which files a shell reads when it starts."""

import os
import re
from collections.abc import Iterable, Mapping
from contextlib import suppress

_SOURCED = r"""(?:^|[\s;&(\\])(?:source|\.)\s+["']?((?:~|\$\{?HOME\}?"?)?/[^\s"';&|)]+)"""
_MAX_BYTES = 1 << 18


def family(shell: str) -> str:
    """Return the kind of a shell: bash, zsh, fish or csh, and sh for any other."""
    name = os.path.basename(shell)
    return next((known for known in ("bash", "zsh", "fish", "csh") if known in name), "sh")


def candidates(shell: str, env: Mapping[str, str]) -> list[str]:
    """List the files and directories that an interactive login may read, existing or not."""
    home = env["HOME"]
    profiles = ["/etc/profile", "/etc/profile.d", f"{home}/.profile"]
    zsh_directories = dict.fromkeys([home, env.get("ZDOTDIR", home)])
    zsh_names = ("zshenv", "zprofile", "zshrc", "zlogin")
    bash_names = ("bash_profile", "bash_login", "bashrc", "bashrc.d")
    fish_names = ("config.fish", "conf.d", "fish_variables")
    return {
        "sh": profiles,
        "bash": [*profiles, "/etc/bash.bashrc", *(f"{home}/.{name}" for name in bash_names)],
        "zsh": [
            *(f"{etc}/{name}" for etc in ("/etc", "/etc/zsh") for name in zsh_names),
            *(f"{directory}/.{name}" for directory in zsh_directories for name in zsh_names),
        ],
        "fish": ["/etc/fish/config.fish", *(f"{home}/.config/fish/{n}" for n in fish_names)],
        "csh": ["/etc/csh.login", *(f"{home}/.{name}" for name in ("tcshrc", "cshrc", "login"))],
    }[family(shell)]


def of_user(shell: str, env: Mapping[str, str]) -> list[str]:
    """List the start-up files that the user has, and those that they source by a plain name."""
    home = env["HOME"]
    files = []
    for path in candidates(shell, env):
        if not path.startswith("/etc/"):
            files += _files_at(path)
    for name in re.findall(_SOURCED, code_of(files), re.MULTILINE):
        files += _files_at(re.sub(r'^(?:~|\$\{?HOME\}?"?)', lambda _: home, name))
    return list(dict.fromkeys(files))


def code_of(paths: Iterable[str]) -> str:
    """Return the text of the files that can be read, without their comment lines."""
    lines = []
    for path in filter(os.path.isfile, paths):
        with suppress(OSError), open(path, "rb") as file:
            lines += os.fsdecode(file.read(_MAX_BYTES)).splitlines()
    return "\n".join(line for line in lines if not line.lstrip().startswith("#"))


def _files_at(path: str) -> list[str]:
    with suppress(OSError):
        return [f"{path}/{name}" for name in sorted(os.listdir(path))]
    return [path] if os.path.isfile(path) else []
