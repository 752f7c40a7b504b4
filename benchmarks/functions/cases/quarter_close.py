from datetime import date, timedelta


def quarter_close(day: date) -> date:
    """The last day of the calendar quarter that a booking falls in."""
    last_month = (day.month + 2) // 3 * 3
    return date(day.year, last_month + 1, 1) - timedelta(days=1)
