"""Files: where they live, durable writes, locks, and reading what users put there."""
