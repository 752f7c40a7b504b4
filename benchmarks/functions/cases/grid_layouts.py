def grid_layouts(tiles: int) -> list[tuple[int, int]]:
    """Every way to set tiles out in full rows and columns, with no more rows than columns."""
    layouts = []
    rows = 1
    while rows * rows <= tiles:
        if tiles % rows == 0:
            layouts.append((rows, tiles // rows))
        rows += 1
    return layouts
