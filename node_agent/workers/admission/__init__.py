"""Whether a worker may start: who asked, receipts, gates and leases."""
