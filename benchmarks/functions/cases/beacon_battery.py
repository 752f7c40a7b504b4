import struct

SERVICE_ID = 0xFEAA
TELEMETRY = 0x20


def beacon_battery(advert: bytes) -> int | None:
    """Battery voltage in millivolts from a beacon's telemetry, or None for any other advert.

    pre: len(advert) <= 31
    post: result is None or 0 <= result <= 65535
    """
    if len(advert) < 4:
        return None
    service, frame, version = struct.unpack_from("<HBB", advert)
    if service != SERVICE_ID or frame != TELEMETRY or version != 0:
        return None
    return struct.unpack_from(">H", advert, 4)[0]
