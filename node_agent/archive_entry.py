"""The entry point of orca-node.pyz. Any Python may be given the archive, so this stays simple."""

import os
import sys

_PRECONDITION_EXIT = 3


def main() -> None:
    try:
        import msgspec  # noqa: F401
        import psutil  # noqa: F401
    except (ImportError, SyntaxError):
        # Both are compiled for one Python, OS and CPU.
        site_packages = os.path.dirname(os.path.dirname(os.path.abspath(__file__)))
        with open(os.path.join(site_packages, "orca-target")) as file:
            target = file.read()
        python = "{}.{}".format(*sys.version_info)
        print(
            f"error: this orca-node.pyz is for {target}, and cannot run under Python {python} on "
            f"{sys.platform} {os.uname().machine}; `orca-ctl provision` installs one that can",
            file=sys.stderr,
        )
        sys.exit(_PRECONDITION_EXIT)
    from node_agent import cli

    cli.main()
