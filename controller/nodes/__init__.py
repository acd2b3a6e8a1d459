"""Setting up, probing and examining a node."""
