"""Spawning a worker on one node, and bringing its work home."""
