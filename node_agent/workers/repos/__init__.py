"""The node's clones, and the worktrees of its workers."""
