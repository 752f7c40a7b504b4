"""The identity and the copying of arbitrary objects."""
