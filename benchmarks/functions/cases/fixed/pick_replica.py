import asyncio


async def _is_fresh(lag: int, allowed: int) -> bool:
    await asyncio.sleep(0)
    return lag <= allowed


async def pick_replica(lag_ms: dict[str, int], max_lag_ms: int) -> str:
    """The first replica that is fresh enough to read from, or else "primary"."""
    chosen = "primary"
    for name, lag in lag_ms.items():
        if await _is_fresh(lag, max_lag_ms):
            chosen = name
            break
    return chosen
