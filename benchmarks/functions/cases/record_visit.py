def record_visit(visits: dict[str, int], page: str) -> int:
    """Count one more visit in the table, and return the page's new total."""
    visits[page] = visits.get(page, 0) + 1
    return visits[page]
