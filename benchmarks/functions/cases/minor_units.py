def minor_units(amount: float) -> int:
    """A price as the whole number of cents that the card processor expects."""
    return int(amount * 100)
