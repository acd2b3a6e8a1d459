"""Looking at a node that does not have our build, without installing it."""

from controller.archive import installer
from controller.link import installing
from controller.link.channel import Channel
from controller.ssh import Endpoint
from node_agent.protocol.link import LinkError

_SECONDS = 90
_SOURCE = f"""
import json, os, shutil, sys
found = {{n: shutil.which(n, path=os.environ["ORCA_SEARCH_PATH"]) for n in ("tmux", "git")}}
found["python"] = sys.version.split()[0] + " at " + sys.executable
os.write(1, {installer.MARKER!r} + json.dumps(found).encode() + {installer.END_MARKER!r})
""".encode()


def find_tools(endpoint: Endpoint) -> dict[str, str | None]:
    """The `python`, `tmux` and `git` that an installation would record."""
    channel = Channel(endpoint, endpoint.shell_argv())
    try:
        channel.link.write(installing._script(endpoint))
        channel.link.skip_to(installer.MARKER, _SECONDS)
        channel.link.write(b"%d\n%s" % (len(_SOURCE), _SOURCE))
        return dict(installing._hear(channel))
    except LinkError as error:
        raise installing._explain(channel, error) from error
    finally:
        channel.close()
