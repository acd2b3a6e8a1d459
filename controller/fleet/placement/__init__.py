"""Choosing a node, waiting for room, and falling back. Each pick is made afresh from readings."""

AUTO = "auto"
