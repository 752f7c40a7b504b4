def blend_channel(under: int, over: int, opacity: float) -> int:
    """One colour channel of a layer drawn over another."""
    assert 0 <= under <= 255
    assert 0 <= over <= 255
    assert 0 <= opacity <= 1, "opacity is a fraction"
    return round(under + (over - under) * opacity)
