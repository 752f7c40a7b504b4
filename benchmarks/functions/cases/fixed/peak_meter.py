SILENCE_DB = -96.0


class PeakMeter:
    def __init__(self) -> None:
        self._peak_db = SILENCE_DB

    def feed(self, level_db: float) -> None:
        if not SILENCE_DB <= level_db <= 12:
            raise ValueError("level out of range")
        self._peak_db = max(self._peak_db, level_db)

    def reset(self) -> None:
        self._peak_db = SILENCE_DB

    def headroom(self, ceiling_db: float) -> float:
        """Decibels of gain that can be added before the loudest moment reaches the ceiling."""
        return ceiling_db - self._peak_db
