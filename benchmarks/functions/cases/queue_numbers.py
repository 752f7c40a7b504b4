from collections.abc import Iterator


def queue_numbers(first: int) -> Iterator[str]:
    """The numbers on a deli counter's tickets, without end. After 999 comes 001."""
    number = first
    while True:
        yield f"{number:03}"
        number = number % 999 + 1
