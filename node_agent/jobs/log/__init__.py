"""A log and its `<log>.orca/` directory. Nothing here knows of the job that writes it."""
