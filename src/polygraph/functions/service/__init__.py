"""What a Python worker does for a probe. It runs under CPython 3.9 or later, on the standard library alone."""
