"""An order whose payment can time out and be tried again. The bank may still answer the first attempt."""

from dataclasses import dataclass
from typing import Literal

from polygraph import Machine, action, invariant, require, terminal


@dataclass
class Order(Machine):
    status: Literal["open", "waiting", "paid"] = "open"
    tries_left: int = 2
    at_the_bank: int = 0
    charges: int = 0

    @action
    def pay(self) -> None:
        require(self.status == "open" and self.tries_left > 0, "cannot pay now")
        self.status = "waiting"
        self.tries_left -= 1
        self.at_the_bank += 1

    @action
    def time_out(self) -> None:
        require(self.status == "waiting", "not waiting")
        self.status = "open"

    @action
    def bank_replies(self, approved: bool) -> None:
        require(self.at_the_bank > 0, "nothing was asked")
        self.at_the_bank -= 1
        if approved:
            self.charges += 1
            self.status = "paid"

    @terminal
    def finished(self) -> bool:
        return self.status == "paid" or self.tries_left == 0

    @invariant
    def charged_at_most_once(self) -> bool:
        return self.charges <= 1
