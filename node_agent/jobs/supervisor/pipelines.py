"""Finding the stage of a pipeline that failed, which bash's own exit code hides.

`python train.py | tee out` exits with tee's code. The job's bash is made to report the code of
every stage: for its last pipeline, and for any earlier one that ends in `tee`.
"""

import os
import re
import shlex
import signal
from contextlib import suppress

from node_agent.jobs.records import StoredStage
from node_agent.protocol.errors import OrcaError
from node_agent.protocol.run import Command
from node_agent.system.process import programs

_FORMAT_VERSION = "1"
_SHOWN_CHARS = 200
_MAX_REPORT_BYTES = 1 << 16
_CHECK_SECONDS = 10

# Each line of the report is: the format's version, `last` or `tee`, and the codes of the stages.
# These functions run under the user's `set -eux`, and must leave `$?` and `$_` as they were.
_FUNCTIONS = r"""
__orca_report() {
  if [[ $2 == *[1-9]*" "* ]]; then builtin echo "VERSION $1 $2" >>REPORT || :; fi;
};
__orca_last() { local IFS=" "; __orca_report last "${*:2}"; return "$1"; };
__orca_step() {
  local IFS=" "; local codes="${*:2:$#-2}";
  if [[ $1 == 0 && ${__orca_command-} == "tee "* && $codes != "${__orca_codes-}" ]]; then
    __orca_report tee "$codes";
  fi;
  __orca_codes=$codes __orca_command=$BASH_COMMAND;
};
"""
# Old releases of bash, such as Apple's, let a DEBUG trap overwrite PIPESTATUS.
_WATCH_EACH_COMMAND = """
if ((BASH_VERSINFO[0] * 100 + BASH_VERSINFO[1] >= 404)); then
  trap '{ __orca_step "$?" "${PIPESTATUS[@]}" "$_"; } 2>/dev/null' DEBUG;
fi;
"""
_REPORT_LAST = '{ __orca_last "$?" "${PIPESTATUS[@]}" && :; } 2>/dev/null'

# Patterns are left to `re`'s cache: few jobs need them, and compiling would delay every start.
_TOKEN = r"""(?x)
        (?P<comment>(?<!\S)\#.*)
      | '[^']*' | "(?:\\[\s\S]|[^"\\])*" | \\[\s\S] | [<>]& | &> | >\|
      | (?P<end>\|\| | [;&\n]) | (?P<pipe>\|&?) | [\s\S]"""
_LEADING_KEYWORDS = r"(?:(?:if|then|elif|else|while|until|do|time|[{!])\s+)*"
_END_OF_A_BLOCK = r"(?:done|fi|esac|\})(?!\S)"
_SEARCHES = r"(?:[efz]?grep|rg)\s"


def instrumented(command: Command, report_path: str) -> Command:
    """Return a command that does the same, and also reports its pipelines to `report_path`."""
    if not isinstance(command, str) or "|" not in command or not _is_complete(command):
        return command
    prefix = _FUNCTIONS + (_WATCH_EACH_COMMAND if re.search(r"\btee\s", command) else "")
    # All on the command's first line, so that the line numbers in bash's errors stay right.
    prefix = " ".join(prefix.split()).replace("VERSION ", f"{_FORMAT_VERSION} ")
    return f"{prefix.replace('REPORT', shlex.quote(report_path))} {command}\n{_REPORT_LAST}"


def failed_stage(command: Command | None, report_path: str) -> StoredStage | None:
    """Return the first failed stage in the report, and remove the report."""
    if not isinstance(command, str):
        return None
    lines = []
    with suppress(OSError):
        with open(report_path, errors="replace") as report:
            lines = report.read(_MAX_REPORT_BYTES).split("\n")[:-1]
        os.unlink(report_path)
    for line in lines:
        if found := re.fullmatch(rf"{_FORMAT_VERSION} (last|tee) ([0-9 ]+)", line):
            codes = [int(code) for code in found[2].split()]
            stages = _stages(command, len(codes), is_last=found[1] == "last")
            for index, code in enumerate(codes[:-1]):
                if _is_failure(code, stages[index]):
                    return StoredStage(index + 1, stages[index], code)
    return None


def _is_failure(code: int, stage: str | None) -> bool:
    """Return whether a stage failed. `yes | head` ends by SIGPIPE, and grep exits 1 on no match."""
    found_nothing = code == 1 and stage is not None and re.match(_SEARCHES, stage)
    return code not in (0, 128 + signal.SIGPIPE) and not found_nothing


def _is_complete(command: str) -> bool:
    """Return whether a line can be appended.

    An open here-document, `|` or quote would absorb it.
    """
    with suppress(OrcaError):
        bash = programs.require("bash")
        checked = programs.run([bash, "-n"], timeout=_CHECK_SECONDS, stdin=os.fsencode(command))
        return not (checked.exit_code or checked.stderr or command.rstrip("\n").endswith("\\"))
    return False


def _stages(command: str, count: int, *, is_last: bool) -> list[str | None]:
    """Return the text of each stage of the reported pipeline, or None where that is uncertain."""
    candidates = [
        stages
        for stages in _pipelines(command)
        if len(stages) == count and (is_last or stages[-1].startswith("tee"))
    ]
    names: list[str | None] = []
    for index in range(count):
        texts = {stages[index] for stages in candidates}
        text = texts.pop() if len(texts) == 1 else ""
        names.append(text[:_SHOWN_CHARS] if text and not re.match(_END_OF_A_BLOCK, text) else None)
    return names


def _pipelines(command: str) -> list[list[str]]:
    """Split a command line into pipelines, and those into stages. It only serves to name them."""
    pipelines, depth = [[""]], 0
    for token in re.finditer(_TOKEN, command):
        depth = max(depth + (token[0] == "(") - (token[0] == ")"), 0)
        stages = pipelines[-1]
        if token.lastgroup == "comment":
            continue
        if depth or token.lastgroup is None:
            stages[-1] += token[0].replace("\\\n", " ")
        elif token.lastgroup == "pipe":
            stages.append("")
        elif stages[-1].strip():
            pipelines.append([""])
    return [
        [re.sub(_LEADING_KEYWORDS, "", " ".join(stage.split()), count=1) for stage in stages]
        for stages in pipelines
    ]
