"""The runner for an ordinary host: the supervisor runs in a pane of the user's tmux server."""
