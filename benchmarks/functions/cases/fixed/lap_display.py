def lap_display(seconds: float) -> str:
    """A lap time as minutes, seconds and hundredths, such as 1:07.42."""
    whole, hundredths = divmod(round(seconds * 100), 100)
    minutes, rest = divmod(whole, 60)
    return f"{minutes}:{rest:02}.{hundredths:02}"
