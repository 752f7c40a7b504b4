"""What a function promises and may be given: types, conditions, and what can be inferred."""
