"""Cleaning a worker up: first rescue its work, then remove its worktree and branch."""
