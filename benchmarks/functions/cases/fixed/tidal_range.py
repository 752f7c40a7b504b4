def tidal_range(heights: list[float]) -> float:
    """Metres between the day's highest and lowest water."""
    low, high = float("inf"), float("-inf")
    for height in heights:
        if height < low:
            low = height
        if height > high:
            high = height
    return high - low
