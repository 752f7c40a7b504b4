from decimal import ROUND_DOWN, Decimal

CENT = Decimal("0.01")


def instalment_plan(total: Decimal, months: int) -> list[Decimal]:
    """The monthly payments for a purchase, as even as whole cents allow."""
    each = (total / months).quantize(CENT, rounding=ROUND_DOWN)
    return [each] * months
