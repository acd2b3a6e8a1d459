"""Whether macOS's login keychain, where Claude Code keeps its login, can be read.

That depends on the session that a process descends from. Workers descend from the tmux server, so
what holds for an ssh session says nothing about them once a server is running.
"""

import shlex

from node_agent.system.process import programs
from node_agent.system.tools.tmux import Tmux

_SECONDS = 30
_LOCKED = "interaction is not allowed"


def is_locked_here() -> bool:
    security = programs.find("security")
    if security is None:
        return False
    done = programs.run([security, "show-keychain-info"], timeout=_SECONDS)
    return done.exit_code != 0 and _LOCKED in done.stderr_text


def is_locked_for_workers(tmux_program: str | None) -> bool:
    security = programs.find("security")
    if security is None or not programs.find(tmux_program or "tmux"):
        return is_locked_here()
    tmux = Tmux(tmux_program)
    if not tmux.panes():  # We would start the server, and it would be of our session.
        return is_locked_here()
    test = f"{shlex.quote(security)} show-keychain-info 2>&1 | grep -q '{_LOCKED}'"
    # if-shell reads its command as a format, in which `#` is special.
    return "locked" in tmux.run(["if-shell", test.replace("#", "##"), "display -p locked"])
