"""The node's archive: its sources, building it, and the script that unpacks it on a node."""
