"""The node's clones, the worktrees of its workers, and the work in them."""
