"""Hand coding agents and long jobs to machines reachable by ssh.

What `__all__` lists is public. Every submodule is private, and may change in any release.
"""

__version__ = "0.2.0"

# Importing typing, or the client, would delay the start of ssh on the command line.
TYPE_CHECKING = False
if TYPE_CHECKING:
    from controller.exports import *  # noqa: F403
else:

    def __getattr__(name):
        # `from controller import config` asks here too, before it looks for a submodule.
        if name == "__all__" or name[:1].isupper():
            from controller import exports

            if name == "__all__" or name in exports.__all__:
                return getattr(exports, name)
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
