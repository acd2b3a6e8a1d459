"""The values of --each stay text. Real bash is the judge."""

import os
import random
import subprocess

import pytest

from node_agent.protocol import each
from node_agent.protocol.errors import OrcaError

PIECES = [
    *"'\"\\`$ \t\n*?!#;&|<>(){}[]~=,%é-", "$(touch ran)", "`touch ran`", "a[$(touch ran)]",
    "${HOME}", "{v}", "{w}", "\nEOF\n", "\\n", "a b", "'; touch ran; '", '"; touch ran; "',
]  # fmt: skip
# A piece of a word, and what it expands to. @ stands for the value.
WORDS = [
    ("{v}", "@"),
    ("'{v}'", "@"),
    ('"{v}"', "@"),
    ("$'\\'{v}\\t'", "'@\t"),
    ("'\"{v}\\'", '"@\\'),
    ('"\'{v}\\""', "'@\""),
    ('"\\{v}"', "\\@"),
    ("$'\\{v}'", "\\@"),
    ("\\{v}", "{v}"),
    ("\\'{v}", "'@"),
    ("x#{v}", "x#@"),
    ("'{print $1} {other} ${v}'", "{print $1} {other} ${v}"),
    ('"${v}"', "@"),
    ('"${unset:-"}"}{v}"', "}@"),
    ("$(({n} * (1 + 1)))$((1 << 1))", "422"),
    ("`echo x`", "x"),
    ('"$(cat <<<{v}.)"', "@."),
    ('"$(cat <<EOF\n\'{v}" \\$ $(printf %s. {v})\nEOF\n)"', "'@\" $ @."),
    ("\"$(cat <<'EOF'\n$HOME `x` \\{v} ${v} \\\n.\nEOF\n)\"", "$HOME `x` \\@ ${v} \\\n."),
    ('"$(cat <<-"A" - /dev/fd/3 3<<B\n\t{v}\n\tA\nit\'s {v}.\nB\n)"', "@\nit's @."),
]
# Each prints the word that takes the place of WORD, and then a full stop.
NESTINGS = [
    '"$(printf %s. WORD)"',
    '"$( (printf %s. WORD) )"',
    '"$(case a in b) ;; a) printf %s. WORD;; esac)"',
    '"$(: # it\'s a ) comment {v}\nprintf %s. WORD)"',
    '"$(v=hidden; f() { printf %s. "$1"; }; v={v}; f WORD)"',
]


def random_word(chance, depth=0):
    source = expected = ""
    for _ in range(chance.randint(1, 3)):
        if depth < 2 and chance.random() < 0.2:
            inner, text = random_word(chance, depth + 1)
            piece = chance.choice(NESTINGS).replace("WORD", inner), f"{text}."
        else:
            piece = chance.choice(WORDS)
        source, expected = source + piece[0], expected + piece[1]
    return source, expected


def run(command, values, directory):
    filled = each.fill_command(command, values)
    argv = ["bash", "-c", filled] if isinstance(filled, str) else filled
    env = {"PATH": os.defpath, **each.variables(values)}
    done = subprocess.run(
        argv, env=env, cwd=directory, capture_output=True, stdin=subprocess.DEVNULL
    )
    assert not done.stderr, filled
    return done.stdout.decode()


@pytest.mark.parametrize("seed", range(3))
def test_any_value_in_any_quoting_reaches_the_program_unchanged(seed, tmp_path):
    chance = random.Random(seed)
    for _ in range(30):
        value = "".join(chance.choices(PIECES, k=chance.randint(0, 6)))
        words = [random_word(chance) for _ in range(3)]
        line = "printf '%s\\0' " + " ".join(source for source, _ in words)
        printed = run(line, {"v": value, "w": "other", "n": "21"}, tmp_path)
        assert printed.split("\0")[:-1] == [text.replace("@", value) for _, text in words], line
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    "argv",
    [
        ["printf", "%s", "<{v}>"],
        ["bash", "-c", "printf %s '<'{v}'>'"],
        ["env", "A=1", "/bin/bash", "-eo", "pipefail", "-c", 'printf %s "<{v}>"'],
        ["sh", "-c", 'printf %s "$1"', "sh", "<{v}>"],
    ],
)
def test_an_argv_gets_the_value_even_through_a_shell(argv, tmp_path):
    value = "$(id) 'a' \"b\" {v}"
    assert run(argv, {"v": value}, tmp_path) == f"<{value}>"


@pytest.mark.parametrize(
    ("line", "place"),
    [
        ("echo $(({v} + 1))", "arithmetic"),
        ("(({v} > 1)) && echo", "arithmetic"),
        ('[[ -f x && "{v}" -gt 1 ]]', "arithmetic"),
        ("a[{v}]=1", "arithmetic"),
        ("echo `echo {v}`", "backticks"),
        ('echo "${x:-{v}}"', "${...}"),
        ("echo {1..{v}}", "range"),
        ("cat <<{v}\nx\n", "delimiter"),
        ("cat <<'THE END'\n{v}\nTHE END", "here-document"),
    ],
)
def test_a_place_where_a_value_cannot_stay_text_is_refused(line, place):
    with pytest.raises(OrcaError) as refused:
        each.check_command(line, {"v": ["1", "a[$(id)]", "2"]})
    assert place in refused.value.message
    each.check_command(line, {"another": ["x"]})


def test_a_task_keeps_other_braces():
    filled = each.fill_text('Use {a} and {b}: {"c": 1} ${a} {}', {"a": "{b} \\1", "b": "'"})
    assert filled == 'Use {b} \\1 and \': {"c": 1} ${a} {}'


def test_only_a_comma_is_special_in_a_list():
    words = ["lr=1e-3,3e-3", r"shape=[1\,2],a b, 'c',k=v,\d", "flag=,--amp"]
    assert each.parse(words) == {
        "lr": ["1e-3", "3e-3"],
        "shape": ["[1,2]", "a b", " 'c'", "k=v", r"\d"],
        "flag": ["", "--amp"],
    }


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        (["lr"], "no values"),
        (["lr="], "no values"),
        (["lr=1,"], "ends in a comma"),
        (["lr=1", "lr=2"], "twice"),
        (["optim.lr=1"], "cannot be a key"),
        (["=1"], "cannot be a key"),
        (["ORCA_JOB_ID=1"], "cannot be a key"),
        (["lr=\0"], "NUL"),
        (["lr=" + "x" * 102_401], "100 KiB"),
    ],
)
def test_a_bad_list_is_refused_with_its_cause(words, cause):
    with pytest.raises(OrcaError) as refused:
        each.check(each.parse(words))
    assert cause in refused.value.message
