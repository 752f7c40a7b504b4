"""What a diff needs from each language, beyond what a probe does."""
