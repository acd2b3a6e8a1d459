"""Run as `python -I -S boot.py ROLE ...`, which skips the cost of site and of shiv's bootstrap."""

import gc
import os
import sys


def main(role: str, arguments: list[str]) -> None:
    if role == "hook":
        from node_agent.workers.agents import hook

        hook.main(arguments)
        return
    if role == "confine":
        from node_agent.workers.sandbox import entering

        entering.main(arguments)
        return

    gc.disable()
    from node_agent import lean_imports
    from node_agent.system.store import build

    build.hold()
    if role == "serve" and not build.is_intact():
        sys.exit("this build of orca-node is damaged")
    lean_imports.import_msgspec()
    if role in ("supervise", "check", "advance", "notify", "slurm-task"):
        from node_agent.protocol.errors import name_this_machine

        # Their errors are read on the PM, where "this machine" would mislead.
        name_this_machine("the node")
    if role == "serve":
        from node_agent import handlers
        from node_agent.server import serve

        for area in arguments:
            handlers.preload(area)
        _collect_garbage_from_now_on()
        serve()
    elif role == "supervise":
        from node_agent.supervise import supervise

        _collect_garbage_from_now_on()
        supervise(arguments[0])
    elif role == "check":
        from node_agent.check import check

        _collect_garbage_from_now_on()
        check(arguments[0], int(arguments[1]))
    elif role == "notify":
        from node_agent.events import notifying

        _collect_garbage_from_now_on()
        notifying.run(arguments[0], int(arguments[1]))
    elif role == "advance":
        from node_agent.advance import advance

        _collect_garbage_from_now_on()
        advance()
    elif role == "slurm-task":
        from node_agent import slurm_task

        _collect_garbage_from_now_on()
        slurm_task.run(arguments[0], arguments[1])
    else:
        from node_agent import cli

        _collect_garbage_from_now_on()
        cli.main(arguments)


def _collect_garbage_from_now_on() -> None:
    """Imports leave no garbage, so looking for any among their objects would only cost time."""
    gc.freeze()
    gc.enable()


def _run_from(site: str) -> None:
    sys.path.insert(0, site)
    try:
        from node_agent import packed_code

        packed_code.use(site)
        main(sys.argv[1], sys.argv[2:])
    except ImportError:
        if os.path.exists(f"{site}/../manifest"):
            raise
        # Another build's `gc` took this one before we could hold it. The PM installs it again.
        sys.exit("this build of orca-node has been removed")


if __name__ == "__main__":
    _run_from(os.path.dirname(os.path.dirname(os.path.abspath(__file__))))
