import time


def lease_remaining(expires_at: int) -> float:
    """Seconds until a lease runs out, given its Unix time of expiry."""
    return max(0.0, expires_at - time.time())
