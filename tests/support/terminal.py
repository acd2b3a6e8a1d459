"""A program in a real terminal: a pane of a tmux server that is the terminal's alone."""

import re
import shlex

from tests.support.waiting import wait_until


class Terminal:
    def __init__(self, machine, *argv, columns=80, lines=24, cwd=None, env=None, name="terminal"):
        self._machine, self._name = machine, name
        variables = [f"{key}={value}" for key, value in (env or {}).items()]
        script = f'{shlex.join(["env", *variables, *argv])}; echo "exited with $?"; exec sleep 600'
        size = ["-x", columns, "-y", lines, "-c", cwd or machine.home]
        self.tmux("set", "-g", "status", "off", ";", "new-session", "-d", *size, script)

    def tmux(self, *arguments):
        return self._machine.run("tmux", "-u", "-L", self._name, *arguments).stdout

    def screen(self, *flags):
        return self.tmux("capture-pane", "-p", *flags)

    def press(self, *keys):
        self.tmux("send-keys", *keys)

    def type(self, text):
        self.tmux("send-keys", "-l", "--", text)

    def resize(self, columns, lines):
        self.tmux("resize-window", "-x", columns, "-y", lines)

    def shows(self, pattern, *, without=r"(?!)"):
        """Wait until the screen matches one regular expression and not the other, and return it."""

        def matching():
            screen = self.screen()
            return re.search(pattern, screen) and not re.search(without, screen) and screen

        try:
            return wait_until(matching, f"{pattern!r} without {without!r}")
        except AssertionError as error:
            raise AssertionError(f"{error}\n{self.screen()}") from None

    def close(self):
        self.tmux("kill-server")
