"""What both ends agree on: frames, messages, error codes, config and policy types."""
