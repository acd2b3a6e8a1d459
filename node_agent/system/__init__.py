"""The machine itself: files, locks, processes, tmux, git and resources."""
