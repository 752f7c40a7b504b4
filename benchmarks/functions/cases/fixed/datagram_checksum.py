PROTOCOL = 17


def _fold_carries(total: int) -> int:
    while total >> 16:
        total = (total & 0xFFFF) + (total >> 16)
    return total


def datagram_checksum(source_port: int, target_port: int, length: int) -> int:
    """The 16-bit ones' complement checksum of a datagram's header."""
    total = PROTOCOL + source_port + target_port + length
    return 0xFFFF - _fold_carries(total)
