"""Hypothesis and CrossHair on a case. Runs in the peers' own environment, which has no Polygraph."""
