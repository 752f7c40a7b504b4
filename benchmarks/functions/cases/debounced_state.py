import time

SETTLE_SECONDS = 0.002


def debounced_state(samples: list[bool]) -> bool:
    """Whether a switch is closed, judged by its last three samples once the contacts have settled."""
    time.sleep(SETTLE_SECONDS)
    return samples[-3:].count(True) >= 2
