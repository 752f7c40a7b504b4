import random


def reconnect_delay(attempt: int) -> float:
    """Seconds to wait, drawn at random so that clients do not all come back at once."""
    return random.uniform(0, 0.5 * 2 ** min(attempt, 6))
