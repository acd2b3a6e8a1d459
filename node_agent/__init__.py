"""All that runs on a node. It imports nothing but msgspec, psutil and click."""
