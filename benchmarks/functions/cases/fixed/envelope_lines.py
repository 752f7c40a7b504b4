from typing import NotRequired, TypedDict


class Address(TypedDict):
    name: str
    company: NotRequired[str]
    street: str
    city: str


def envelope_lines(address: Address) -> list[str]:
    """An address as it is printed, from the top."""
    lines = [address["name"]]
    if address.get("company"):
        lines.append(address["company"])
    return [*lines, address["street"], address["city"].upper()]
