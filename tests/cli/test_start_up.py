"""What the briefest commands import, at both ends. Start-up is most of their time."""

import hashlib
import re
import sys

import pytest

from node_agent.protocol import digests
from tests.support import outside
from tests.support.workers import Site, spawn_words

NEVER = {"rich", "mcp", "anyio", "asyncio", "shiv", "dataclasses", "logging", "pathlib"}
NEVER |= {"inspect", "gettext", "platform"}
NOT_FOR_FILES = {"psutil", "subprocess", "tempfile", "shutil"}
NOT_FOR_THE_BRIEFEST = {"datetime", "decimal", "difflib", "uuid", "node_agent.protocol.jobs"}
PATCH = "*** Begin Patch\n*** Add File: new\n+line\n*** End Patch\n"


def imported(report):
    names = [line.rpartition("|")[2].strip() for line in report.splitlines() if "|" in line]
    # What `site` brings in is the environment's doing.
    return names[names.index("site") + 1 :] if "site" in names else names


def imports_of(local, *words, **options):
    """The modules that the controller imports, in order, and those that the node does."""
    report = local.home / "node-imports"
    for launcher in local.home.glob(".local/share/orca-fleet/launchers/*/[0-9a-f]*"):
        timed = launcher.read_text().replace(" -S ", " -S -X importtime ").strip()
        launcher.write_text(f"{timed} 2>{report}\n")
    ours = local.ctl(*words, env={"PYTHONPROFILEIMPORTTIME": 1}, **options).stderr
    return imported(ours), imported(report.read_text())


@pytest.mark.parametrize(
    "words", [["read", ".gitconfig"], ["ls"], ["patch", "--workdir", "~"]], ids=lambda w: w[0]
)
def test_file_commands_import_nothing_heavy(local, words):
    controller, node = imports_of(local, words[0], "-n", "local", *words[1:], input=PATCH)
    assert not {*controller, *node} & NOT_FOR_THE_BRIEFEST
    assert "msgspec" in controller and "msgspec" in node
    assert not set(controller) & (NEVER | NOT_FOR_FILES)
    assert not set(node) & (NEVER | NOT_FOR_FILES | {"click", "site", "hashlib"})
    assert not [name for name in node if name.startswith(("node_agent.jobs", "node_agent.workers"))]


def test_run_imports_nothing_about_jobs(local):
    controller, node = imports_of(local, "run", "-n", "local", "--", "true")
    assert "node_agent.protocol.run" in {*controller} & {*node}
    assert not {*controller, *node} & (NEVER | NOT_FOR_THE_BRIEFEST)


def test_ssh_is_started_before_anything_slow_is_imported(local):
    controller, _ = imports_of(local, "ls", "-n", "local")
    early = controller[: controller.index("controller.main")]
    assert "controller.ssh" in early
    assert not set(early) & {"msgspec", "click", "typing", "threading", "re", "enum", "functools"}


def test_the_libraries_work_as_ever_after_a_lean_import(pm):
    script = """
from node_agent import lean_imports
lean_imports.import_msgspec()
lean_imports.import_click()
import click, datetime, decimal, gettext, inspect, msgspec, types, typing_extensions, uuid
assert {type(module) for module in (decimal, gettext, inspect, uuid)} == {types.ModuleType}
assert datetime.__name__ == "datetime"
assert msgspec.json.encode(datetime.date(2020, 1, 2)) == b'"2020-01-02"'
assert msgspec.json.schema(int) == {"type": "integer"}
for text in ("one line ", "  indented", "a\\ttab", "two\\n    lines\\n"):
    assert click.Option(["-x"], help=text).help == inspect.cleandoc(text)
assert "a callable" in click.Command("x", help="a callable").get_help(click.Context(click.Group()))
"""
    pm.run(sys.executable, "-c", script, cwd=outside.CHECKOUT)


@pytest.mark.parametrize("size", [0, 1 << 14, (1 << 14) + 1])
def test_both_sha256_implementations_agree(size):
    assert digests.sha256(bytes(size)) == hashlib.sha256(bytes(size)).hexdigest()


def test_no_module_uses_the_types_that_a_lean_import_leaves_out():
    sources = [
        *outside.CHECKOUT.glob("controller/**/*.py"),
        *outside.CHECKOUT.glob("node_agent/**/*.py"),
    ]
    using = r"(?m)^ *(import|from) (decimal|uuid)\b|click\.UUID"
    assert sources and not [path for path in sources if re.search(using, path.read_text())]


def test_status_imports_nothing_heavy(local):
    local.ctl_json("launch", "job", "--", "sleep 600")
    controller, node = imports_of(local, "status", "-n", "local", "--json")
    assert not set(controller) & (NEVER | NOT_FOR_FILES)
    assert not set(node) & (NEVER | {"click"})


def test_spawn_imports_nothing_heavy(local, project):
    Site(local, local, project)
    controller, node = imports_of(local, *spawn_words(local, "fix"), cwd=project)
    assert not set(controller) & NEVER
    assert not set(node) & (NEVER | {"click"})
