"""The easy function, with the contract without which CrossHair would pass it over."""

from samples import slices_each


def check(slices: int, guests: int) -> int:
    """
    post: True
    """
    return slices_each(slices, guests)
