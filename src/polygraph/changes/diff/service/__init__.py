"""What a Python worker does for a diff. It needs only the standard library of Python 3.9."""
