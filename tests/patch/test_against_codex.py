"""Codex's own scenarios, and generated cases through its real applier."""

import os
import random
import shutil
import subprocess
from collections import Counter
from pathlib import Path

import pytest

from node_agent.protocol.errors import OrcaError
from node_agent.system.store import disk
from tests.patch import generate
from tests.patch.helpers import Tree
from tests.support.agent_programs import codex_native

SCENARIOS = Path(__file__).parents[3] / "shared/codex-scenarios"
REFUSED_HERE_ONLY = ("010", "011", "015")
REFUSED_BY_BOTH = ("005", "006", "007", "008", "009", "012", "013")
# The differences that docs/patches.md lists, as our refusals word them.
LISTED_DIFFERENCES = ("exists already", "names this file twice", "line separator")
# For a longer hunt, raise it in the environment.
SEEDS = int(os.environ.get("ORCA_PATCH_SEEDS", 1))
AGREEMENTS_PER_SEED = 750


def attempt(tree, text):
    """Whether the patch was accepted, and what was said if not."""
    try:
        result = tree.patch(text)
    except OrcaError as error:
        assert error.code == "PATCH_INVALID"
        return False, error.message
    return result.error is None, result.error and result.error.message


@pytest.mark.skipif(not SCENARIOS.is_dir(), reason=f"{SCENARIOS} is absent")
def test_scenarios(tree):
    scenarios = sorted(path.parent for path in SCENARIOS.glob("*/patch.txt"))
    assert len(scenarios) == 25
    for scenario in scenarios:
        work = Tree(tree / scenario.name)
        before = Tree(scenario / "input").files() if (scenario / "input").is_dir() else {}
        work.fill(before)
        accepted, _ = attempt(work, (scenario / "patch.txt").read_bytes().decode())
        differs = scenario.name.startswith(REFUSED_HERE_ONLY)
        expected = before if differs else Tree(scenario / "expected").files()
        assert work.files() == expected, scenario.name
        assert accepted != (differs or scenario.name.startswith(REFUSED_BY_BOTH)), scenario.name


@pytest.mark.parametrize("seed", range(SEEDS))
def test_generated_cases_agree_with_the_real_applier(in_memory, tmp_path, monkeypatch, seed):
    applier = tmp_path / "apply_patch"
    applier.symlink_to(codex_native())
    monkeypatch.setattr(disk, "sync", lambda fd: None)
    monkeypatch.setattr(disk, "sync_directory", lambda path: None)
    rng = random.Random(seed)
    agreed, differences = Counter(), 0
    while agreed.total() < AGREEMENTS_PER_SEED:
        files, text = generate.case(rng)
        ours, theirs = Tree(in_memory / "ours"), Tree(in_memory / "theirs")
        ours.fill(files)
        theirs.fill(files)
        accepted, refusal = attempt(ours, text)
        codex = subprocess.run(
            [applier],
            input=text.encode(),
            cwd=theirs.root,
            env={"HOME": str(tmp_path)},
            capture_output=True,
            timeout=60,
        )
        shown = f"{files!r}\n{text!r}\n{refusal}\n{codex.stderr!r}"
        assert ours.files() == (theirs.files() if accepted else files), shown
        if accepted == (codex.returncode == 0):
            agreed[accepted] += 1
        else:
            assert not accepted and any(words in refusal for words in LISTED_DIFFERENCES), shown
            differences += 1
        for made in in_memory.iterdir():
            shutil.rmtree(made)
    assert min(agreed[True], agreed[False]) > AGREEMENTS_PER_SEED / 4
    assert differences < AGREEMENTS_PER_SEED / 50
