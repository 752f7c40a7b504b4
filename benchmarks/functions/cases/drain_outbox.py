def drain_outbox(outbox: list[str], limit: int) -> list[str]:
    """Take the oldest messages out of the outbox, and return them."""
    batch = outbox[:limit]
    del outbox[:limit]
    return batch
