"""Asking the user's shell what its start-up files set. `system.login` is the way in."""
