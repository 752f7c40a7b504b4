from functools import cache


@cache
def lattice_routes(east: int, north: int) -> int:
    """How many shortest walks lead to a corner so many blocks away."""
    if east == 0 or north == 0:
        return 1
    return lattice_routes(east - 1, north) + lattice_routes(east, north - 1)
