def umask_bits(octal: str) -> int:
    """The permission bits that a umask such as "022" takes away.

    :raises ValueError: if the text is not an octal number.
    """
    return int(octal, 8) & 0o777
