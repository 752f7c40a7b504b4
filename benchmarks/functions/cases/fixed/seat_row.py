def seat_row(seat: str) -> int | None:
    """The row of a seat such as 14C, or None if the text is not a seat."""
    row, letter = seat[:-1], seat[-1:]
    if letter not in ("A", "B", "C", "D", "E", "F") or not row.isdecimal():
        return None
    return int(row)
