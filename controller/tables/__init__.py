"""Lays out replies for people. The command line and the dashboard share these words."""
