"""Seeded properties of the parser, the search and the diff."""

import os
import random
import shutil
import subprocess
from collections import Counter
from itertools import chain

import pytest

from node_agent.patch import bounds, search
from node_agent.patch import lines as lines_module
from node_agent.patch.parse import Hunk, Section, parse
from node_agent.protocol.errors import OrcaError
from tests.patch import generate
from tests.patch.helpers import Tree, envelope, update


def random_section(rng, index, first_line):
    """A section's lines, and what they must parse to."""
    action = rng.choice(["add", "delete", "update", "update"])
    section = Section(action, f"{rng.choice(['', ' ', 'a b/', '***'])}f{index}", first_line)
    text = [f"*** {action.title()} File: {section.path}"]
    if action == "add":
        added = rng.choices(generate.LINES, k=rng.randrange(4))
        text += [f"+{line}" for line in added]
        section.lines = [line.encode() for line in added]
    for _ in range(rng.randint(1, 3) if action == "update" else 0):
        hunk = Hunk(first_line + len(text), rng.choice([None, b"a", b"  def f():"]))
        text.append(f"@@ {(hunk.anchor or b'').decode()}")
        for line in rng.choices(generate.LINES, k=rng.randint(1, 5)):
            sign = rng.choice(" -+")
            text.append(sign + line)
            hunk.context += [(len(hunk.old), len(hunk.new))] * (sign == " ")
            hunk.old += [line.encode()] * (sign != "+")
            hunk.new += [line.encode()] * (sign != "-")
        hunk.at_end = rng.random() < 0.2
        text += ["*** End of File"] * hunk.at_end
        section.hunks.append(hunk)
    return text, section


def test_a_rendered_patch_parses_to_what_was_rendered():
    rng = random.Random(1)
    for _ in range(2000):
        body, sections = [], []
        for index in range(rng.randint(1, 4)):
            text, section = random_section(rng, index, len(body) + 2)
            body += text
            sections.append(section)
        text = envelope(*body)
        assert parse(text) == sections
        assert parse(text.replace("\n", "\r\n")) == sections
        assert parse(f"<<'EOF'\n{text}EOF\n") == sections


def test_any_text_parses_or_is_refused_with_a_line_that_it_has():
    rng = random.Random(2)
    outcomes = Counter()
    for _ in range(6000):
        lines = generate.case(rng)[1].split("\n")
        generate.damage(rng, lines)
        text = "\n".join(lines)
        for _ in range(rng.randrange(3)):
            at = rng.randrange(len(text) + 1)
            noise = rng.choice(["", "\0", "\n", "\ud800", "*", chr(rng.randrange(0x3100))])
            text = text[:at] + noise + text[at + rng.randrange(3) :]
        try:
            sections = parse(text)
        except OrcaError as error:
            assert error.code == "PATCH_INVALID"
            assert 1 <= error.details.get("patch_line", 1) <= text.count("\n") + 1
            outcomes["refused"] += 1
        else:
            assert all(bool(s.hunks) == (s.action == "update") for s in sections)
            assert all(hunk.old or hunk.new for s in sections for hunk in s.hunks)
            outcomes["parsed"] += 1
    assert min(outcomes["parsed"], outcomes["refused"]) > 500


def test_a_patch_cut_short_is_never_accepted():
    text = envelope("*** Add File: a", "+x", "*** Update File: b", "@@", "-y", "+z").rstrip()
    for length in range(len(text)):
        with pytest.raises(OrcaError, match="PATCH_INVALID"):
            parse(text[:length])


def accepted_cases(tree, seed, count):
    rng = random.Random(seed)
    while count:
        files, text = generate.case(rng)
        if rng.random() < 0.15:
            files = {name: b"\xef\xbb\xbf" + data for name, data in files.items()}
        shutil.rmtree(tree.root)
        Tree(tree.root).fill(files)
        try:
            result = tree.patch(text, dry_run=True)
        except OrcaError:
            continue
        assert tree.files() == files
        if result.state == "clean":
            count -= 1
            yield files, text, result


def test_the_shortcuts_for_large_files_change_no_result(in_memory, monkeypatch):
    tree = Tree(in_memory / "work")
    for _, text, result in accepted_cases(tree, seed=3, count=400):
        for pass_ in ("_SEARCHES_WORTH_SPLITTING", "_SEARCHES_WORTH_SAMPLING"):
            with monkeypatch.context() as tuned:
                tuned.setattr(lines_module, "_BLOCK_BYTES", 3)
                tuned.setattr(bounds, "_SAMPLE_BYTES", 2)
                tuned.setattr(bounds, "_STRIDE_BYTES", 3)
                tuned.setattr(bounds, "_SAMPLES_PER_BATCH", 1)
                tuned.setattr(search, "_BYTES_WORTH_SAMPLING", 0)
                tuned.setattr(search, pass_, 0)
                assert tree.patch(text, dry_run=True, patch_id=result.patch_id) == result


def test_a_second_match_far_down_a_large_file_is_reported(tree):
    lines = [
        f"line {number} of a file that is large enough to be sampled" for number in range(30_000)
    ]
    tree.fill({"f": "\n".join([*lines, *lines[500:505], ""]).encode()})
    hunks = [["@@", *(f"-{line}" for line in lines[at : at + 5])] for at in range(0, 1200, 100)]
    result = tree.patch(update("f", *chain(*hunks)), dry_run=True)
    others = [match.also_matches_lines for match in result.files[0].matches]
    assert others == [[]] * 5 + [[30_001]] + [[]] * 6


def test_git_reproduces_the_result_from_the_diff(in_memory):
    tree = Tree(in_memory / "work")
    environment = {
        "PATH": os.environ["PATH"],
        "GIT_CEILING_DIRECTORIES": str(in_memory),
        "GIT_CONFIG_NOSYSTEM": "1",
    }
    for files, text, result in accepted_cases(tree, seed=4, count=300):
        copy = Tree(in_memory / "copy")
        copy.fill(files)
        git = subprocess.run(
            ["git", "apply"],
            input=result.diff.encode(),
            cwd=copy.root,
            env=environment,
            capture_output=True,
        )
        assert tree.patch(text).files == result.files
        assert (git.returncode, copy.files()) == (0, tree.files()), (files, result.diff, git.stderr)
        shutil.rmtree(copy.root)
