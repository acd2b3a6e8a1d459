"""Installing this controller's build on a node that has only sh and a Python."""
