"""Speed targets, measured through the real programs. Run with scripts/bench.sh."""
