"""Stateful code: every order of events."""
