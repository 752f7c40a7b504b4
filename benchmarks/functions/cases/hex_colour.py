import string


def hex_colour(code: str) -> tuple[int, int, int]:
    """Red, green and blue from #rgb or #rrggbb."""
    digits = code.removeprefix("#")
    if len(digits) == 3:
        digits = "".join(digit * 2 for digit in digits)
    if len(digits) != 6 or any(digit not in string.hexdigits for digit in digits):
        raise ValueError(f"not a colour: {code!r}")
    return int(digits[:2], 16), int(digits[2:4], 16), int(digits[4:], 16)
