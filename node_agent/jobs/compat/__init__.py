"""Running beside remote-fleet: its jobs, and the files that let it see ours."""
