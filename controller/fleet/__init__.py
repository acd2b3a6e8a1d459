"""Questions that span several nodes."""
