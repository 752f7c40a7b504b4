"""The one SQLite store of runs and findings."""
