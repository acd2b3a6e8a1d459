"""Seeded project files, in the many ways that one can be written, and damaged."""

import json
import random

import pytest
from msgspec import structs

from controller.repository import project_file
from node_agent.protocol.errors import OrcaError

PIECES = [*"ab -_.*$#=[]{},'\"\\\té漢🙂", "npm test", "&&", "%s", "verify = "]


def random_settings(chance):
    def text():
        return "x" + "".join(chance.choices(PIECES, k=chance.randint(0, 6)))

    settings = {
        "backend": chance.choice(["claude-code", "codex"]),
        "setup": text(),
        "sandbox": chance.random() < 0.5,
        **{
            key: [text() for _ in range(chance.randint(0, 3))]
            for key in ("verify", "copy", "allow")
        },
    }
    return dict(chance.sample(sorted(settings.items()), chance.randint(0, len(settings))))


def spell(value, chance):
    if isinstance(value, list):
        if len(value) == 1 and chance.random() < 0.3:
            return spell(value[0], chance)
        gap = chance.choice(["", " ", "\n    ", "  # why\n\t"])
        items = f",{gap}".join(spell(item, chance) for item in value)
        return f"[{gap}{items}{chance.choice(['', ',']) if value else ''}{gap}]"
    quoted = json.dumps(value, ensure_ascii=False)
    if isinstance(value, bool):
        return quoted
    literals = [] if "'" in value else [f"'{value}'", f"'''\n{value}'''"]
    return chance.choice([quoted, f'""{quoted}""', *literals])


def save(settings, chance):
    """Return the bytes of a file with these settings, as some user's editor might leave them."""
    lines = []
    for key, value in settings.items():
        lines += chance.choice([[], [""], ["# setup = 'not this'"]])
        name = chance.choice([key, f"  {key}", f'"{key}"'])
        equals, end = chance.choice(["=", " = ", "\t=\t"]), chance.choice(["", "  ", " # it's so"])
        lines.append(f"{name}{equals}{spell(value, chance)}{end}")
    text = "\n".join(lines) + chance.choice(["", "\n", "\n\n"])
    ending, encoding = chance.choice(["\n", "\r\n"]), chance.choice(["utf-8", "utf-8-sig"])
    return text.replace("\n", ending).encode(encoding)


def read(directory, data):
    (directory / project_file.NAME).write_bytes(data)
    return project_file.read(str(directory))


@pytest.mark.parametrize("seed", range(3))
def test_every_spelling_of_the_same_settings_reads_the_same(seed, tmp_path):
    chance = random.Random(seed)
    for _ in range(200):
        settings = random_settings(chance)
        data = save(settings, chance)
        assert read(tmp_path, data) == structs.replace(project_file.ProjectFile(), **settings), data


@pytest.mark.parametrize("seed", range(3))
def test_a_damaged_file_is_read_or_else_refused_by_name_in_printable_words(seed, tmp_path):
    chance, refusals = random.Random(seed), 0
    for _ in range(400):
        data = bytearray(save(random_settings(chance), chance))
        at = chance.randint(0, len(data))
        junk = chance.choice([b"", b"\x1b[2J", b"\0", "\u201c".encode(), chance.randbytes(2)])
        data[at : at + chance.randint(0, 3)] = junk
        try:
            read(tmp_path, bytes(data))
        except OrcaError as error:
            refusals += 1
            assert error.code == "BAD_CONFIG" and project_file.NAME in error.message, data
            assert "\x1b" not in error.message + error.hint and error.hint, data
    assert refusals > 100
