"""Replacing `{K}` in a bash command line with a reference to the variable that holds the value.

The value itself never enters the line, so bash never parses it. The line is scanned only to choose
the quoting that keeps the value one word.
"""

import re
from collections.abc import Mapping
from typing import NamedTuple

from node_agent.protocol.each import PLACEHOLDER, VARIABLE_PREFIX
from node_agent.protocol.errors import USAGE, OrcaError

_WORD_START = r"(?<![^\s;&|()])"
_COMMENT = re.compile(r"(?<![^\s;&|(])(?<!\\.)#.*")
_CASE = re.compile(rf"{_WORD_START}case\s(?=[^\n;]*\sin\s)")
_ESAC = re.compile(rf"{_WORD_START}esac(?![^\s;&|()])")
_HERE_DOCUMENT = re.compile(r"""<<(-?)[ \t]*((?:'[^']*'|"[^"]*"|\\.|[^\s;&|()<>'"\\])+)""")
_BACKTICKS = re.compile(r"`(?:\\[\s\S]|[^`\\])*`?")
_RANGE = re.compile(r"\{(?:(?:-?\w+|\{\w+\})\.\.){1,2}(?:-?\w+|\{\w+\})\}")
# bash evaluates the operands of these as arithmetic, which can run a command.
_SUBSCRIPT = re.compile(rf"{_WORD_START}\w+\[[^\]\s]*\]\+?=")
_TEST = re.compile(r"\[\[\s.*?\s\]\]", re.DOTALL)
_COMPARISON = re.compile(r"(?<!\S)\S+\s+-(?:eq|ne|lt|le|gt|ge)\s+\S+")

_ASSIGN_IT_FIRST = "Assign it first, as in v={KEY}; and write $v there."


class _HereDocument(NamedTuple):
    # The word after `<<` as it was typed, and its place in the output.
    word: str
    output_index: int
    strips_tabs: bool


def fill(line: str, values: Mapping[str, str]) -> str:
    """Return `line` with each `{K}` expanding to exactly its value. Raise where it could not."""
    if not any(found[1] in values for found in PLACEHOLDER.finditer(line)):
        return line
    scanner = _Scanner(line, values)
    try:
        scanner.commands(is_nested=False)
    except RecursionError:
        raise USAGE("the command is nested too deeply", "Put it in a script.") from None
    return "".join(scanner.output)


def is_integer(value: str) -> bool:
    return bool(re.fullmatch(r"-?[0-9]+", value))


class _Scanner:
    """Copies a line to `output`. Each method consumes one construct of bash's syntax."""

    def __init__(self, text: str, values: Mapping[str, str]) -> None:
        self.output: list[str] = []
        self._text = text
        self._values = values
        self._position = 0

    def commands(self, *, is_nested: bool) -> None:
        """Consume unquoted text. If it is nested in `$(`, stop after the closing `)`."""
        open_parentheses = open_cases = 0
        documents: list[_HereDocument] = []
        while self._has_more():
            self._check_unquoted_constructs()
            if self._placeholder('"{}"') or self._quotes() or self._expansion():
                continue
            if comment := self._match(_COMMENT):
                self._copy(len(comment[0]))
            elif self._at("(("):
                self._arithmetic("(", ")")
            elif self._take("<<<"):
                pass
            elif opening := self._match(_HERE_DOCUMENT):
                self._refuse(opening[2], "a here-document's delimiter", "Use a fixed word.")
                self._copy(opening.start(2) - opening.start())
                documents.append(_HereDocument(opening[2], len(self.output), bool(opening[1])))
                self._copy(len(opening[2]))
            elif self._take("\n"):
                while documents:
                    self._here_document(documents.pop(0))
            elif self._take("("):
                open_parentheses += 1
            elif self._take(")"):
                # The patterns of a `case` end in a `)` that closes nothing.
                if is_nested and not (open_parentheses or open_cases):
                    return
                open_parentheses = max(open_parentheses - 1, 0)
            else:
                open_cases += bool(self._match(_CASE))
                open_cases -= bool(open_cases and self._match(_ESAC))
                self._copy(2 if self._at("\\") else 1)

    def interpolated(self, closing: str | None) -> None:
        """Consume the inside of double quotes, or with no `closing` a here-document's body."""
        while self._has_more() and not (closing and self._take(closing)):
            if not (self._placeholder("{}") or self._expansion()):
                self._character_or_escape()

    def _quotes(self) -> bool:
        if self._take("'"):
            while self._has_more() and not self._take("'"):
                if not self._placeholder("'\"{}\"'"):
                    self._copy(1)
        elif self._take("$'"):
            while self._has_more() and not self._take("'"):
                if not self._placeholder("'\"{}\"$'"):
                    self._character_or_escape()
        elif self._take('"'):
            self.interpolated('"')
        else:
            return False
        return True

    def _expansion(self) -> bool:
        start = self._position
        if self._at("$(("):
            self._arithmetic("(", ")")
        elif self._at("$["):
            self._arithmetic("[", "]")
        elif self._take("$("):
            self.commands(is_nested=True)
        elif self._take("${"):
            while self._has_more() and not self._take("}"):
                if not (self._placeholder("{}") or self._quotes() or self._expansion()):
                    self._copy(2 if self._at("\\") else 1)
            self._refuse(self._text[start : self._position], "${...}", _ASSIGN_IT_FIRST)
        elif backticks := self._match(_BACKTICKS):
            self._refuse(backticks[0], "backticks", "Write $(...) in their place.")
            self._copy(len(backticks[0]))
        else:
            return self._take("$$")
        return True

    def _arithmetic(self, opening: str, closing: str) -> None:
        start, depth = self._position, 0
        self._take("$")
        while self._has_more():
            if self._placeholder("{}"):
                continue
            depth += self._at(opening) - self._at(closing)
            self._copy(1)
            if not depth:
                break
        self._require_integers(self._text[start : self._position])

    def _here_document(self, document: _HereDocument) -> None:
        delimiter = re.sub(r"""['"\\]""", "", document.word)
        indent = r"\t*" if document.strips_tabs else ""
        last_line = re.compile(rf"^{indent}{re.escape(delimiter)}$", re.MULTILINE)
        ending = last_line.search(self._text, self._position)
        body = self._text[self._position : ending.start() if ending else None]
        self._position += len(body)
        if self._keys_in(body):
            if delimiter != document.word:
                # Nothing expands under a quoted delimiter, so quote the body in its place.
                if not re.fullmatch(r"\w+", delimiter):
                    self._refuse(body, "this here-document", "End it with a plain word, like EOF.")
                self.output[document.output_index] = delimiter
                body = re.sub(r"[\\$`]", r"\\\g<0>", body)
            inner = _Scanner(body, self._values)
            inner.interpolated(None)
            body = "".join(inner.output)
        self.output.append(body)
        self._copy(len(ending[0]) + 1 if ending else 0)

    def _check_unquoted_constructs(self) -> None:
        if found := self._match(_RANGE):
            self._refuse(found[0], "a range in braces", "Write it like: $(seq 1 {KEY})")
        elif found := self._match(_SUBSCRIPT):
            self._require_integers(found[0])
        elif found := self._match(_TEST):
            self._require_integers(" ".join(_COMPARISON.findall(found[0])))

    def _placeholder(self, quoting: str) -> bool:
        found = self._match(PLACEHOLDER)
        if not found or found[1] not in self._values:
            return False
        self.output.append(quoting.format(f"${{{VARIABLE_PREFIX}{found[1]}}}"))
        self._position = found.end()
        return True

    def _character_or_escape(self) -> None:
        if self._at("\\{"):
            # This backslash stands for itself, and must not escape what replaces a placeholder.
            self.output.append("\\")
            self._copy(1)
        else:
            self._copy(2 if self._at("\\") else 1)

    def _require_integers(self, text: str) -> None:
        for key in self._keys_in(text):
            if not is_integer(value := self._values[key]):
                hint = f"bash would evaluate {value[:40]!r} there. Give only integers."
                raise _cannot_stay_text(key, "arithmetic", hint)

    def _refuse(self, text: str, place: str, hint: str) -> None:
        if keys := self._keys_in(text):
            raise _cannot_stay_text(keys[0], place, hint.replace("KEY", keys[0]))

    def _keys_in(self, text: str) -> list[str]:
        return [key for key in PLACEHOLDER.findall(text) if key in self._values]

    def _has_more(self) -> bool:
        return self._position < len(self._text)

    def _match(self, pattern: re.Pattern[str]) -> re.Match[str] | None:
        return pattern.match(self._text, self._position)

    def _at(self, token: str) -> bool:
        return self._text.startswith(token, self._position)

    def _take(self, token: str) -> bool:
        if is_next := self._at(token):
            self._copy(len(token))
        return is_next

    def _copy(self, length: int) -> None:
        self.output.append(self._text[self._position : self._position + length])
        self._position += length


def _cannot_stay_text(key: str, place: str, hint: str) -> OrcaError:
    return USAGE(f"the value of {{{key}}} cannot stay text in {place}", hint)
