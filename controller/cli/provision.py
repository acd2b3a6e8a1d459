"""`provision`."""

from typing import Any

import click

from controller.cli import output
from controller.cli.common import Cli, command
from controller.client.delivery import DeliveryClient
from controller.nodes.provision import Provisioned
from node_agent.protocol.config import suggest_slurm

_POLICY = {
    "built_in": "built in",
    "copied": "copied from the PM",
    "replaced": "replaced by the PM's; the old file is kept as .previous",
    "same": "the same as the PM's",
    "kept": "the node's own, which is not the PM's (--replace-policy copies that)",
}


@command(
    examples=[
        "orca-ctl provision -n gpu1",
        "orca-ctl provision -n gpu1,gpu2,mac",
        "orca-ctl provision -n gpu1 --remote-root /scratch/me/app --python ~/conda/bin/python",
    ]
)
@click.option("--local-project", metavar="DIR", help="The repository; by default the current one.")
@click.option("--remote-root", metavar="DIR", help="The node's clone; by default ~/orca/NAME.")
@click.option("--skip-clone", is_flag=True, help="Do not clone the repository there.")
@click.option("--python", metavar="PATH", help="The node's Python, if the wrong one is found.")
@click.option("--replace-policy", is_flag=True, help="Overwrite the node's policy with the PM's.")
def provision(cli: Cli, **options: Any) -> int | None:
    """Make a machine ready for jobs, and for workers on the current repository.

    It needs ssh access, and Python 3.10+, git, and tmux or Slurm there. It is safe to repeat.
    """
    if "," in (cli.node or ""):
        return _provision_several(cli, options)
    done = cli.open(DeliveryClient).provision(**options)
    cli.show(done, describe(done))
    if _takes_workers(done):
        backend = next(iter(_agents(done)), "custom")
        task = ("--command", "CMD") if backend == "custom" else ("TASK",)
        cli.suggest("spawn", "fix", *task, "-n", done.node, "--worker-backend", backend)
    else:
        cli.suggest("launch", "-n", done.node, "train", "--", "CMD")
    return None


def _provision_several(cli: Cli, options: dict[str, Any]) -> int:
    from controller.cli.several import Several

    def show(_name: str, done: Provisioned) -> int:
        if not cli.json:
            output.text(describe(done))
        return 0

    code = Several(cli).run(DeliveryClient, lambda node: node.provision(**options), show)
    cli.suggest("doctor" if code else "status", "-n", cli.node or "")
    return code


def describe(done: Provisioned) -> str:
    ready = "jobs and workers" if _takes_workers(done) else "jobs"
    lines = [f"{done.node} is ready for {ready}{'' if done.changed else ' (nothing changed)'}"]
    lines += [f"  build   {done.build}", f"  policy  {_POLICY[done.policy]}"]
    if done.runner != "tmux":
        lines.append(f"  runner  {done.runner}")
    if done.repository:
        source = "the PM" if done.git_source == "pm" else "origin"
        lines.append(f"  clone   {done.remote_root} ({done.repository}; commits from {source})")
    else:
        lines.append("  clone   none: for workers, run this again in a git repository")
    lines.append(f"  agents  {', '.join(_agents(done)) or 'none installed: only custom workers'}")
    for gap in done.probe.gaps if done.probe else []:
        lines += [f"before it can take a worker: {gap.message}", f"  {gap.hint}"]
    if done.suggested_runner:
        lines.append(suggest_slurm(done.node))
    return "\n".join(lines)


def _takes_workers(done: Provisioned) -> bool:
    return bool(done.repository and done.probe and done.probe.status == "ok")


def _agents(done: Provisioned) -> list[str]:
    return [name for name, path in done.probe.backends.items() if path] if done.probe else []
