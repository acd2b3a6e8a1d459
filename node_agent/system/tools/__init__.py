"""The other programs that we drive: git, gh, tmux, nvidia-smi and the system's own."""
