"""Supervised long commands: their records, launch, logs and stop."""
