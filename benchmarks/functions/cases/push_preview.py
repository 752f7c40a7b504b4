def push_preview(body: str, max_bytes: int) -> str:
    """As much of a message as fits in a notification's payload."""
    encoded = body.encode("utf-8")
    if len(encoded) <= max_bytes:
        return body
    return encoded[:max_bytes].decode("utf-8")
