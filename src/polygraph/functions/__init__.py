"""Functions: the input that breaks one, and the patch that mends it."""
