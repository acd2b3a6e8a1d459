"""What the PM keeps on disk. Nothing here uses the network."""
