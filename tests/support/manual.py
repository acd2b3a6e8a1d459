"""A new user's machines, on which the manual's examples run as they are written."""

from tests.support import agent_workers, nvidia_smi


def add_new_node(sandbox):
    """Add the node `gpu1`: one GPU, `python`, nothing of ours, and the built-in policy.

    Its `curl` reaches no server, and adds what it is given to `~/posted`.
    """
    node = sandbox.add_node(installed=False)
    for machine in (sandbox.pm, node):
        machine.policy_file.unlink()
    nvidia_smi.FakeGpus(node, 1)
    node.add_program("python", node.home / "bin/python3")
    node.add_program("curl", 'cat >>"$HOME/posted"')
    return node


def log_in_to_claude_code(node, model):
    """Give the node its own login to `model`, since the examples name no provider."""
    agent_workers.equip(node, model, "claude-code")
    node.set_env(ANTHROPIC_BASE_URL=model.url, ANTHROPIC_AUTH_TOKEN=agent_workers.NODE_KEY)
    node.write(".claude.json", '{"hasCompletedOnboarding": true}')


def type_in(pm, project, commands):
    """Run shell commands as a person at a terminal would, and return what they print."""
    return pm.run_detached("sh", "-ec", commands, cwd=project, terminal=True).stdout
