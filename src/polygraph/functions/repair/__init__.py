"""Patches: proposed from a witness, and approved only by running them."""
