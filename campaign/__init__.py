"""The fault campaign. docs/reliability.md describes it, and scripts/faults.sh runs it."""
