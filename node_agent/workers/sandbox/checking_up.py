"""What `doctor` says of a node's sandbox."""

import sys

from node_agent.protocol.config import SandboxSettings
from node_agent.protocol.frames import NodeSettings
from node_agent.system import config
from node_agent.system.config.policy import Rules
from node_agent.system.tools.checkup import Checkup
from node_agent.workers.sandbox import access, levels


def check(checkup: Checkup, of_pm: SandboxSettings, settings: NodeSettings) -> None:
    """Name the level that a worker would get. Having none matters only where one is asked for."""
    rules = Rules(config.node_config_dir(settings), settings.name)
    both = (of_pm, config.node_config(settings))
    is_wanted = rules.requires_sandbox or any(one.sandbox for one in both)
    if sys.platform != "linux" and not is_wanted:
        checkup.ok("sandbox", "none, since that needs Linux")
        return
    with checkup.checking("sandbox", "", matters=is_wanted):
        accepts_landlock = any(one.sandbox_landlock for one in both)
        support = levels.require(settings.name, accepts_landlock=accepts_landlock)
        rules.check_sandbox(support.level)
        gaps = f"; a worker can still {', '.join(support.gaps())}" if support.gaps() else ""
        if support.level == "landlock":
            said = f"landlock, the weaker level, because {support.problem}{gaps}"
            checkup.warn("sandbox", said, support.fix)
        else:
            checkup.ok("sandbox", f"bubblewrap at {support.bubblewrap}{gaps}{_gpus(both)}")


def _gpus(configs: tuple[SandboxSettings, ...]) -> str:
    if any(one.sandbox_gpus for one in configs):
        return "; GPUs are passed in"
    return "; GPUs are hidden, unless you set sandbox_gpus" if access.gpu_devices() else ""
