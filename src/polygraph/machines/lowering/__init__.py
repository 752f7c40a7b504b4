"""The worker's half of the table engine: runs code once for each set of values that it reads."""
