"""A check, stage by stage, as Polygraph's own process drives it."""
