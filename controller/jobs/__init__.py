"""Following and waiting for the jobs of one node."""
