"""The real coding agents at pinned versions, installed from npm on first use."""

import fcntl
import shutil
import subprocess
from functools import cache
from pathlib import Path

import pytest

from tests.support import outside

CLAUDE_CODE = "@anthropic-ai/claude-code", "2.1.358"
CODEX = "@openai/codex", "0.177.3"
OLDEST_CODEX = "@openai/codex", "0.153.4"
OPENCODE = "opencode-ai", "1.19.5"
GEMINI = "@google/gemini-cli", "0.72.0"
# Its latest versions need Node 22.
QWEN = "@qwen-code/qwen-code", "0.15.10"
QODER = "@qodercn-ai/qoderclicn", "1.1.52"

_INSTALL_SECONDS = 600


def claude() -> Path:
    return _installed(*CLAUDE_CODE) / "node_modules/.bin/claude"


def codex() -> Path:
    """The launcher that users have on their PATH. It is a script, and needs `node_directory()`."""
    return _installed(*CODEX) / "node_modules/.bin/codex"


def oldest_codex() -> Path:
    return _installed(*OLDEST_CODEX) / "node_modules/.bin/codex"


def opencode() -> Path:
    """The binary, which the package's install script would only link to."""
    found = _installed(*OPENCODE, "--ignore-scripts").glob("node_modules/opencode-*/bin/opencode")
    # Of the builds for this machine, `baseline` runs on any CPU.
    return min(found, key=lambda path: ("musl" in str(path), "baseline" not in str(path)))


def gemini() -> Path:
    """It is a script, and needs `node_directory()`."""
    return _installed(*GEMINI, "--ignore-scripts") / "node_modules/.bin/gemini"


def qwen() -> Path:
    """It is a script, and needs `node_directory()`."""
    return _installed(*QWEN, "--ignore-scripts") / "node_modules/.bin/qwen"


def qoder() -> Path:
    """It has no account here, so it gets no further than its sign-in screen."""
    return _installed(*QODER, "--ignore-scripts") / "node_modules/.bin/qoderclicn"


def codex_native() -> Path:
    """The binary that the launcher starts. Run under the name `apply_patch`, it applies patches."""
    (binary,) = _installed(*CODEX).glob("node_modules/@openai/codex-*/vendor/*/bin/codex")
    return binary


def node_directory() -> Path:
    return Path(outside.program("node")).parent


@cache
def _installed(package: str, version: str, *options: str) -> Path:
    root = outside.CACHE
    prefix = root / f"{package.rpartition('/')[2]}-{version}"
    complete = prefix / "complete"
    root.mkdir(parents=True, exist_ok=True)
    with open(f"{prefix}.lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not complete.exists():
            _npm_install(f"{package}@{version}", prefix, *options)
            complete.touch()
    return prefix


def _npm_install(requirement: str, prefix: Path, *options: str) -> None:
    npm = outside.program("npm")
    shutil.rmtree(prefix, ignore_errors=True)
    prefix.mkdir()
    quietly = ["--no-package-lock", "--no-audit", "--no-fund", "--no-update-notifier"]
    result = subprocess.run(
        [npm, "install", *quietly, *options, "--prefix", prefix, requirement],
        env=outside.ENVIRON,
        capture_output=True,
        text=True,
        timeout=_INSTALL_SECONDS,
        check=False,
    )
    if result.returncode != 0:
        pytest.fail(f"npm could not install {requirement}:\n{result.stderr}")
