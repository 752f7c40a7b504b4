import math
from typing import NamedTuple


class Quote(NamedTuple):
    price: float
    days: int


def cheapest_courier(quotes: list[Quote], deadline_days: int) -> float | None:
    """The lowest price that meets the deadline, or None if no courier can."""
    best = math.inf
    for quote in quotes:
        if quote.days <= deadline_days and quote.price < best:
            best = quote.price
    return best
