from enum import Enum, auto


class Zone(Enum):
    LOCAL = auto()
    NATIONAL = auto()
    ISLANDS = auto()
    ABROAD = auto()


BASE = {Zone.LOCAL: 395, Zone.NATIONAL: 550, Zone.ISLANDS: 890, Zone.ABROAD: 1450}
PER_EXTRA_KILO = {Zone.LOCAL: 40, Zone.NATIONAL: 75, Zone.ISLANDS: 120, Zone.ABROAD: 310}


def postage_cents(zone: Zone, grams: int) -> int:
    """The price of a parcel. The first two kilos are in the base rate."""
    price = BASE[zone]
    if grams > 2000:
        price += PER_EXTRA_KILO[zone] * ((grams - 1001) // 1000)
    return price
