from collections.abc import Iterator
from itertools import pairwise


def meter_usage(readings: list[int]) -> Iterator[int]:
    """Units used between each reading and the next. A replaced meter counts as none."""
    for earlier, later in pairwise(readings):
        yield max(0, later - earlier)
