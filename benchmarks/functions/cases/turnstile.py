class Turnstile:
    def __init__(self) -> None:
        self._inside = 0
        self._locked = False

    def lock(self) -> None:
        self._locked = True

    def leave(self) -> None:
        self._inside = max(0, self._inside - 1)

    def admit(self, people: int) -> int:
        """Let a group in, and return how many are now inside."""
        if self._locked:
            raise RuntimeError("the turnstile is locked")
        if people < 1:
            raise ValueError("a group has at least one person")
        self._inside += people
        return self._inside
