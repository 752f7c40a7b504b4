def lap_display(seconds: float) -> str:
    """A lap time as minutes, seconds and hundredths, such as 1:07.42."""
    minutes = int(seconds // 60)
    rest = seconds - 60 * minutes
    return f"{minutes}:{rest:05.2f}"
