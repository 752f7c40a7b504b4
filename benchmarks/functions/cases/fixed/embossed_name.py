CARD_WIDTH = 22


def embossed_name(name: str) -> str:
    """The holder's name in capitals, cut to fit on a bank card."""
    tidy = " ".join(name.split())
    return tidy.upper()[:CARD_WIDTH]
