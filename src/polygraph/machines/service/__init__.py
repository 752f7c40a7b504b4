"""What a worker does for a check."""
