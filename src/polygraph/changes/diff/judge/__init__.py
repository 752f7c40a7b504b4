"""Holds what was found against what was claimed, and rules."""
