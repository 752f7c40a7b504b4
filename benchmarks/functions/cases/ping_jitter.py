import math


def ping_jitter(times_ms: list[float]) -> float:
    """Standard deviation of some round-trip times."""
    total = squares = 0.0
    for sample in times_ms:
        total += sample
        squares += sample * sample
    mean = total / len(times_ms)
    return math.sqrt(squares / len(times_ms) - mean * mean)
