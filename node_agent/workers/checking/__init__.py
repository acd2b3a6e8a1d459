"""The process that verifies a finished worker's commit, and sends a failure back to its agent."""
