"""The reference search, which defines what a machine means."""
