"""What each language must do for a probe, and the two that are built in."""
