"""The program that `wrapping.wrap` names: it confines itself, and then becomes the command.

With bubblewrap it runs twice: outside, to start `bwrap`; and inside, to close the sockets that
mounts cannot hide.
"""

import _signal  # type: ignore[import-not-found]  # `signal` would import `enum`, which is slow.
import os
import sys

from node_agent.workers.sandbox import access, bubblewrap, environment

CANNOT_CONFINE, NOT_FOUND = 126, 127
# bubblewrap passes no signal on. If one ended it, its command would seem to have ended too.
_STOP_SIGNALS = (_signal.SIGINT, _signal.SIGQUIT, _signal.SIGTERM, _signal.SIGUSR1, _signal.SIGUSR2)
_IGNORED_BY_PYTHON = (_signal.SIGPIPE, _signal.SIGXFSZ)


class _Options(dict[str, list[str]]):
    def __missing__(self, name: str) -> list[str]:
        return self.setdefault(name, [])


def main(arguments: list[str]) -> None:
    """Take `NAME=VALUE... -- COMMAND...`, and run the command confined or not at all."""
    split = arguments.index("--")
    options, command = _Options(), arguments[split + 1 :]
    for word in arguments[:split]:
        name, _, value = word.partition("=")
        options[name].append(value)
    for number in (*_STOP_SIGNALS, *_IGNORED_BY_PYTHON):
        _signal.signal(number, _signal.SIG_DFL)
    try:
        enter = _finish_inside if options["inside"] else _enter
        command, env = enter(options, command)
    except OSError as error:
        _fail(f"the sandbox cannot be entered: {error}", CANNOT_CONFINE)
    try:
        os.execvpe(command[0], command, env)
    except OSError as error:
        _fail(f"{command[0]}: {error.strerror}", NOT_FOUND)


def _enter(options: _Options, command: list[str]) -> tuple[list[str], dict[str, str]]:
    outside, gpus = dict(os.environ), bool(options["gpus"])
    (home,), (workdir,) = options["home"], options["workdir"]
    hidden = options["hide"] + [
        outside[name] for name in options["hide-named"] if outside.get(name)
    ]
    allowed = access.describe(home, outside, options["write"], options["read"], hidden)
    env = environment.confined(outside, options["keep"], options["temp"][0], allowed)
    if not options["bubblewrap"]:
        from node_agent.workers.sandbox import landlock

        landlock.confine(allowed, int(options["landlock"][0]), gpus=gpus)
        os.chdir(workdir)
        return command, env | {"PWD": workdir}
    offline = bool(options["offline"])
    if not offline:  # A network of its own has no abstract sockets of others.
        command, workdir = _second_stage(options, allowed, command), "/"
        for number in _STOP_SIGNALS:
            _signal.signal(number, _signal.SIG_IGN)
    flags = [*bubblewrap.isolation(offline=offline), *bubblewrap.mounts(allowed, gpus=gpus)]
    return [*options["bubblewrap"], *flags, "--chdir", workdir, "--", *command], env


def _second_stage(options: _Options, allowed: access.Access, command: list[str]) -> list[str]:
    own = [path for path, kind in allowed.rules.items() if kind in (access.WRITE, access.SCRATCH)]
    words = ["inside=yes", *(f"{name}={options[name][0]}" for name in ("landlock", "workdir"))]
    words += [f"write={path}" for path in (*own, "/dev")]
    return [sys.executable, "-I", "-S", *sys.argv[:2], *words, "--", *command]


def _finish_inside(options: _Options, command: list[str]) -> tuple[list[str], dict[str, str]]:
    if version := int(options["landlock"][0]):
        from node_agent.workers.sandbox import landlock

        landlock.close_sockets(options["write"], version)
    os.chdir(workdir := options["workdir"][0])
    return command, dict(os.environ, PWD=workdir)


def _fail(message: str, exit_code: int) -> None:
    print(f"orca: {message}", file=sys.stderr)
    sys.exit(exit_code)
