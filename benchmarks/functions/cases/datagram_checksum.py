PROTOCOL = 17


def datagram_checksum(source_port: int, target_port: int, length: int) -> int:
    """The 16-bit ones' complement checksum of a datagram's header."""
    total = PROTOCOL + source_port + target_port + length
    total = (total & 0xFFFF) + (total >> 16)
    return 0xFFFF - total
