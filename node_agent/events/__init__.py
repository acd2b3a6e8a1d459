"""The journal of what happens to a node's jobs, and the notifications that follow from it."""
