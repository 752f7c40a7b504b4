import statistics


def ping_jitter(times_ms: list[float]) -> float:
    """Standard deviation of some round-trip times."""
    return statistics.pstdev(times_ms)
