import math

WIDTH_PX = 160


def sparkline_points(series: list[int]) -> list[int]:
    """A series thinned to at most one point for each pixel."""
    if len(series) <= WIDTH_PX:
        return list(series)
    stride = math.ceil(len(series) / WIDTH_PX)
    return series[::stride]
