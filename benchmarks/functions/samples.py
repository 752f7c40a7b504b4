"""The functions on which speed is measured."""


def parking_fee(minutes: int, hourly_cents: int) -> int:
    """Correct, so that a search uses all its time."""
    if minutes <= 15 or hourly_cents <= 0:
        return 0
    hours = (minutes + 59) // 60
    return min(hours, 8) * hourly_cents


def slices_each(slices: int, guests: int) -> int:
    """Fails when there are no guests."""
    return slices // guests
