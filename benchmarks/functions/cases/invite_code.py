import secrets
from typing import Annotated

from annotated_types import Interval

ALPHABET = "ABCDEFGHJKMNPQRSTUVWXYZ23456789"


def invite_code(length: Annotated[int, Interval(ge=6, le=32)] = 8) -> str:
    """A new code that is hard to guess and easy to read aloud."""
    return "".join(secrets.choice(ALPHABET) for _ in range(length))
