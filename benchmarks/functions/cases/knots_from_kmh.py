KM_PER_NAUTICAL_MILE = 1.852


def knots_from_kmh(speed: float) -> float:
    """A speed in knots. A missing reading, given as NaN, stays missing."""
    return speed / KM_PER_NAUTICAL_MILE
