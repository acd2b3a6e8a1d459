"""Reading what a worker has done, said and used. Nothing here changes its work."""
