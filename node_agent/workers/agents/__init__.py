"""All that is particular to the coding agents: starting them, and knowing what they do."""
