"""Reads pull requests from GitHub, and keeps one comment on them."""
