"""Runs both sides on the same inputs, and turns what differs into confirmed, clustered changes."""
