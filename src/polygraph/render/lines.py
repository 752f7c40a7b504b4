"""A line of a report is a list of pieces. Each has its text, and a style that only a terminal gets."""

Line = list[tuple[str, str]]
