"""Jobs that are coding agents: receipts, gates, leases, worktrees and backends."""
