class TicketPool:
    def __init__(self, capacity: int) -> None:
        self.capacity = capacity
        self._holds: dict[str, int] = {}
        self._held = 0

    def hold(self, buyer: str, seats: int) -> bool:
        if buyer in self._holds or not 1 <= seats <= self.available():
            return False
        self._holds[buyer] = seats
        self._held += seats
        return True

    def release(self, buyer: str) -> None:
        self._held -= self._holds.pop(buyer, 0)

    def available(self) -> int:
        """Seats that nobody is holding."""
        return self.capacity - self._held
