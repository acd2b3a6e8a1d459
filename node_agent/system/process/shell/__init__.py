"""Asking the user's shell what its start-up files set. Callers use `process.login`."""
