from typing import Annotated

from annotated_types import Ge, Lt

POINTS = ["N", "NE", "E", "SE", "S", "SW", "W", "NW"]


def wind_direction(bearing: Annotated[float, Ge(0), Lt(360)]) -> str:
    """The compass point nearest to a bearing in degrees."""
    sector = round(bearing / 45)
    return POINTS[sector]
