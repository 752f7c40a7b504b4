def first_bad_build(passed: list[bool]) -> int:
    """Bisect a run of builds, good ones first, for the one that broke."""
    low, high = 0, len(passed) - 1
    while low < high:
        middle = (low + high) // 2
        if passed[middle]:
            low = middle + 1
        else:
            high = middle
    return low
