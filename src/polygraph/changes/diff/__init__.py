"""Runs the code before and after a change, side by side, and rules on what is claimed of it."""
