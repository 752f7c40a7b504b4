SUFFIXES = {1: "st", 2: "nd", 3: "rd"}


def finishing_place(place: int) -> str:
    """A runner's place as it is written on the certificate: 1st, 22nd, 13th."""
    if 11 <= place <= 13:
        return f"{place}th"
    return f"{place}{SUFFIXES.get(place % 10, 'th')}"
