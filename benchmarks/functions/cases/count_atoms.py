HEADER = 8


def count_atoms(movie: bytes) -> int:
    """Top-level boxes in an MP4 file. Each begins with its own size and a four-letter type."""
    if movie[4:HEADER] != b"ftyp":
        raise ValueError("not an MP4 file")
    atoms = position = 0
    while position + HEADER <= len(movie):
        size = int.from_bytes(movie[position : position + 4], "big")
        atoms += 1
        position += size
    return atoms
