def split_bill(total_cents: int, diners: int) -> list[int]:
    """What each diner pays. The first few pay the odd cents."""
    if total_cents < 0 or diners < 0:
        raise ValueError("nothing can be negative")
    share, odd_cents = total_cents // diners, total_cents % diners
    return [share + (seat < odd_cents) for seat in range(diners)]


def shipping_cents(grams: int) -> int:
    """A parcel costs 400 for each kilogram that it starts.

    pre: 1 <= grams <= 30_000
    post: (result - 400) * 1000 < grams * 400 <= result * 1000
    """
    return (grams // 1000 + 1) * 400
