"""N dining philosophers. With ORDERED each takes the lower-numbered fork first."""

from dataclasses import dataclass, field
from typing import Literal

from polygraph import Machine, action, constant, invariant, require

N = constant("N", 3)
ORDERED = constant("ORDERED", True)
SEATS = range(N)


def forks_of(seat: int) -> list[int]:
    pair = [seat, (seat + 1) % N]
    return sorted(pair) if ORDERED else pair


@dataclass
class Philosophers(Machine):
    phase: list[Literal["thinking", "hungry", "holding", "eating"]] = field(default_factory=lambda: ["thinking"] * N)
    taken: list[bool] = field(default_factory=lambda: [False] * N)

    def _take(self, fork: int) -> None:
        require(not self.taken[fork], "fork in use")
        self.taken[fork] = True

    @action(seat=SEATS)
    def get_hungry(self, seat: int) -> None:
        require(self.phase[seat] == "thinking", "not thinking")
        self.phase[seat] = "hungry"

    @action(seat=SEATS)
    def take_first(self, seat: int) -> None:
        require(self.phase[seat] == "hungry", "not hungry")
        self._take(forks_of(seat)[0])
        self.phase[seat] = "holding"

    @action(seat=SEATS)
    def take_second(self, seat: int) -> None:
        require(self.phase[seat] == "holding", "holds no fork")
        self._take(forks_of(seat)[1])
        self.phase[seat] = "eating"

    @action(seat=SEATS)
    def release(self, seat: int) -> None:
        require(self.phase[seat] == "eating", "not eating")
        for fork in forks_of(seat):
            self.taken[fork] = False
        self.phase[seat] = "thinking"

    @invariant
    def neighbours_never_both_eat(self) -> bool:
        return not any(self.phase[seat] == "eating" and self.phase[(seat + 1) % N] == "eating" for seat in SEATS)
