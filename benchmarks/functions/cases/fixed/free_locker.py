def free_locker(taken: list[bool], wanted: int) -> int:
    """The wanted locker if it is free, or else the next free one round the room."""
    locker = wanted
    while taken[locker]:
        locker = (locker + 1) % len(taken)
    return locker
