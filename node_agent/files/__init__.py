"""Bounded reading, searching and copying of a node's files."""
