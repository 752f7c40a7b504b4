"""What a change really changed."""
