"""The status of nodes and jobs, laid out for people."""
