import math

LONGEST_SHOWN = 86_400.0


def download_eta(size: int, received: int, bytes_per_second: int) -> float:
    """Seconds left to show beside a download. A stalled one shows a day."""
    seconds_per_byte = 1 / bytes_per_second if bytes_per_second else math.inf
    return min((size - received) * seconds_per_byte, LONGEST_SHOWN)
