"""Processes: looking at them, proving whose they are, starting and ending them."""
