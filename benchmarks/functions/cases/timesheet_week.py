from datetime import date


def timesheet_week(worked: date) -> tuple[int, int]:
    """The ISO year and week of the timesheet that a day belongs on."""
    week = worked.isocalendar()[1]
    return worked.year, week
