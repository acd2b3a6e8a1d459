"""Work that spans several nodes. `fleet.Fleet` is the public face of this package."""
