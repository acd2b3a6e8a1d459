"""The durable queue of this host: its entries, and the process that starts them in turn."""
