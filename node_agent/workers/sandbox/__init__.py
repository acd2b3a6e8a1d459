"""Confining a worker, and every command that runs what it wrote.

`planning` decides a worker's `Confinement` at its spawn, and `wrapping` turns that into a command
line. The command starts in `entering`, which imports only `access`, `environment`, `bubblewrap`
and `landlock`, and those nothing but the standard library: they run before every confined command.
"""
