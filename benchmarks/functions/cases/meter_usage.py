from collections.abc import Iterator


def meter_usage(readings: list[int]) -> Iterator[int]:
    """Units used between each reading and the next. A replaced meter counts as none."""
    remaining = iter(readings)
    previous = next(remaining)
    for reading in remaining:
        yield max(0, reading - previous)
        previous = reading
